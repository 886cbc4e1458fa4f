"""States, times and spans in the explorer's words."""

from datetime import datetime, timedelta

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
UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def status(state: str) -> str:
    return STATUS_WORDS.get(state, state)


def refusal(reason: str) -> str:
    """The engine's reason, less the states that would have done: the buttons show those."""
    words = STATUS_WORDS | {NOT_READY: "held"}
    return " ".join(words.get(word, word) for word in reason.partition(";")[0].split())


def priority(value: int) -> str:
    return "HIGH" if value > 0 else "LOW" if value < 0 else "MEDIUM"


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
    """Writes times in the project's time zone, and relative to one moment."""

    def __init__(self) -> None:
        self.now = timezone.now()
        self.zone = timezone.get_current_timezone()

    def exact(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M:%S %Z}"

    def brief(self, moment: datetime) -> str:
        """The time of day if it is within a day, else the date."""
        close = abs(moment - self.now) < timedelta(days=1)
        return moment.astimezone(self.zone).strftime("%H:%M:%S" if close else "%Y-%m-%d")

    def element(self, moment: datetime) -> SafeString:
        attributes = f'datetime="{moment.isoformat(timespec="seconds")}" title="{self.exact(moment)}"'
        return SafeString(f"<time {attributes}>{relative(moment, self.now)}</time>")
