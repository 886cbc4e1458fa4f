"""States, times and spans in the explorer's words."""

import re
from datetime import datetime, timedelta, tzinfo
from uuid import UUID

from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.core.states import NOT_READY, READY, RUNNING, SCHEDULED, SUCCEEDED

MISSING = "—"
STATUS_WORDS = {
    NOT_READY: "waiting",
    READY: "waiting",
    SCHEDULED: "delayed",
    RUNNING: "active",
    SUCCEEDED: "completed",
}
_STATE = re.compile(rf"(?:(?<=it is )|(?<=it was )|(?<=is now ))(?:{'|'.join(STATUS_WORDS)})\b")
_ALLOWED = re.compile(r"; only a .* job can be \w+$")
UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def status(state: str) -> str:
    return STATUS_WORDS.get(state, state)


def exact_status(state: str) -> str:
    """Tells the kinds of waiting apart."""
    return "not ready" if state == NOT_READY else status(state)


def refusal(reason: str) -> str:
    """The engine's reason in the explorer's words, without its list of the states that would do."""
    return _STATE.sub(lambda found: exact_status(found[0]), _ALLOWED.sub("", reason))


def short_id(id: UUID) -> str:
    """Ids made in the same minute start alike, so the end is shown."""
    return f"…{id.hex[-8:]}"


def split_name(handler: str) -> tuple[str, str]:
    """The module with its dot, which is cut first when room is short, and the function."""
    module, dot, function = handler.rpartition(".")
    return module + dot, function


def priority(value: int) -> str:
    return "HIGH" if value > 0 else "LOW" if value < 0 else "MEDIUM"


def share(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def rate(per_minute: float) -> str:
    """In the shortest unit of time that has at least one, or else by the hour."""
    amounts = {"s": per_minute / 60, "min": per_minute, "h": per_minute * 60}
    unit = next((unit for unit, amount in amounts.items() if amount >= 1), "h")
    return f"{_two_digits(amounts[unit])}/{unit}"


def estimate(milliseconds: float | None) -> str:
    """A length of time in one unit, and no more exact than a percentile is."""
    if milliseconds is None:
        return MISSING
    unit, size = next((unit for unit in UNITS if milliseconds >= 1000 * unit[1]), ("ms", 0.001))
    return f"{_two_digits(milliseconds / 1000 / size)} {unit}"


def _two_digits(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{amount:.{2 if amount >= 1 else 1}g}"


def rough(seconds: float) -> str:
    unit, size = next((unit for unit in UNITS if seconds >= unit[1]), UNITS[-1])
    return f"{int(seconds // size)} {unit}"


def span(length: timedelta | None) -> str:
    if length is None:
        return MISSING
    seconds = max(0.0, length.total_seconds())
    if seconds < 1:
        return f"{int(seconds * 1000) or '<1'} ms"
    if seconds < 60:
        return f"{int(seconds * 10) / 10:g} s"
    index = next(index for index, (_, size) in enumerate(UNITS) if seconds >= size)
    rest = seconds % UNITS[index][1]
    return f"{rough(seconds)} {rough(rest)}" if rest >= UNITS[index + 1][1] else rough(seconds)


def duration(started: datetime | None, finished: datetime | None) -> str:
    return span(finished - started if started and finished else None)


def relative(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    if abs(seconds) < 1:
        return "just now"
    return f"{rough(seconds)} ago" if seconds > 0 else f"in {rough(-seconds)}"


class Clock:
    """Writes times in the zone that the page names, or in another, and relative to one moment."""

    def __init__(self, zone: tzinfo | None = None) -> None:
        self.now = timezone.now()
        self.zone = zone or timezone.get_current_timezone()

    def is_today(self, moment: datetime) -> bool:
        return moment.astimezone(self.zone).date() == self.now.astimezone(self.zone).date()

    def with_weekday(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%a} {self.exact(moment)}"

    def exact(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M:%S %Z}"

    def brief(self, moment: datetime) -> str:
        """The time of day if it is today, else the date."""
        return moment.astimezone(self.zone).strftime("%H:%M:%S" if self.is_today(moment) else "%Y-%m-%d")

    def element(self, moment: datetime) -> SafeString:
        attributes = f'datetime="{moment.isoformat(timespec="seconds")}" title="{self.exact(moment)}"'
        return SafeString(f"<time {attributes}>{relative(moment, self.now)}</time>")
