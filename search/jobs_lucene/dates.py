"""Written dates, and expressions such as `fom-1m` or `yesterday at "09:30"`, in the zone of `now`."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo

from dateutil.relativedelta import SA, SU, relativedelta

from jobs_lucene import punctuation
from jobs_lucene.errors import BadValue, shown

TICK = timedelta(microseconds=1)
NAMED_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}

_MIDNIGHT = relativedelta(hour=0, minute=0, second=0, microsecond=0)
_END_OF_DAY = relativedelta(hour=23, minute=59, second=59, microsecond=999_999)
_LAST_DAY = relativedelta(day=31)
_FIXED = {
    "noon": _MIDNIGHT + relativedelta(hour=12),
    "midnight": _MIDNIGHT,
    "eod": _END_OF_DAY,
    "fom": _MIDNIGHT + relativedelta(day=1),
    "eom": _END_OF_DAY + _LAST_DAY,
    "sow": _MIDNIGHT + relativedelta(weekday=SU(-1)),
    "eow": _END_OF_DAY + relativedelta(weekday=SA),
}
# These pass at the same pace when the clocks change; the others keep the time of day.
_ELAPSED = {"s": timedelta(seconds=1), "mi": timedelta(minutes=1), "h": timedelta(hours=1)}
_CALENDAR = {
    "d": relativedelta(days=1),
    "w": relativedelta(weeks=1),
    "m": relativedelta(months=1),
    "y": relativedelta(years=1),
}
_WORDS = "|".join(["now", *NAMED_DAYS, *_FIXED])
_ZONE = r"(?-i:UTC|(?!NOT)[A-Z]{2,4}T)"
_FLAGS = re.ASCII | re.IGNORECASE | re.VERBOSE
_WRITTEN = re.compile(
    r"""(?P<day>\d{4}-\d\d-\d\d)
        (?:[T\ ](?P<time>\d\d:\d\d(?P<second>:\d\d(?:[.,](?P<fraction>\d+))?)?))?
        (?:\ ?(?P<offset>Z | [+-]\d\d:[0-5]\d | (?(time)[+-]\d\d(?:[0-5]\d)?|(?!)))
          | \ (?!(?:at|{words})\b)(?P<zone>[a-z]{2,5}))?
        (?![\w:])""".replace("{words}", _WORDS),
    _FLAGS,
)
_STEP = re.compile(
    rf"""\s*(?: (?P<word>{_WORDS})
              | (?P<sign>[+-])\s*(?P<amount>\d{{1,12}})(?P<unit>mi|[shdwmy])
              | at\s*["“”]?(?P<hour>\d\d?):(?P<minute>\d\d)["“”]?
            )(?![\w:])""",
    _FLAGS,
)
# What follows an unquoted date when someone has forgotten that a space ends it.
CONTINUATION = re.compile(
    rf"""\s+(?: {_WORDS} | [+-]\d+(?:mi|[shdwmy]) | (?:at\s*["“”]?)?\d\d?:\d\d[^\s)]*(?:\ {_ZONE})? | {_ZONE}
            )(?![^\s)])""",
    _FLAGS,
)
# The note that `months_in_words` adds, so that a reading can be used as a query.
_NOTE = re.compile(r" \(\d+ months? (?:back|ahead)\)$")


def span(text: str, now: datetime) -> tuple[datetime, datetime]:
    """The first and last instant of a written day, minute or second; an expression's instant, twice."""
    text = _NOTE.sub("", text.strip())
    try:
        first, last = _span(text, now)
        return first.astimezone(UTC), last.astimezone(UTC)
    except BadValue:
        raise
    except (OverflowError, ValueError):
        raise BadValue(
            f"There is no such date as {shown(text)}", "Use a real day and time in the years 1 to 9999."
        ) from None


def is_written(text: str) -> bool:
    return bool(_WRITTEN.fullmatch(text.strip()))


def write(instant: datetime, zone: tzinfo | None) -> str:
    """To the second, with the zone's offset."""
    try:
        local = instant.astimezone(zone or UTC)
    except OverflowError:
        local = instant
    # Before standard time, offsets were not whole minutes.
    if (local.utcoffset() or timedelta()) % _ELAPSED["mi"]:
        local = instant
    return local.isoformat(timespec="seconds").replace("+00:00", "Z")


def months_in_words(text: str) -> str:
    """A note that an `m` in this expression was read as months, unless the expression makes that plain."""
    if note := _NOTE.search(text):
        return note[0]
    steps = list(_STEP.finditer(punctuation.plain(text)))
    months = [int(step["sign"] + step["amount"]) for step in steps if (step["unit"] or "").lower() == "m"]
    if not months or any((step["word"] or "").lower() in ("fom", "eom") for step in steps):
        return ""
    total = sum(months)
    return f" ({abs(total)} month{'s' * (abs(total) != 1)} {'back' if total < 0 else 'ahead'})"


def _span(text: str, now: datetime) -> tuple[datetime, datetime]:
    written = _WRITTEN.match(text)
    if not written:
        instant = _follow(text, 0, now, now)
        return instant, instant
    start = _start(written, now.tzinfo)
    if written.end() < len(text):
        instant = _follow(text, written.end(), start, now)
        return instant, instant
    if not written["time"]:
        return start, _on_the_clock(start, _END_OF_DAY)
    length = TICK * 10 ** max(0, 6 - len(written["fraction"] or "")) if written["second"] else _ELAPSED["mi"]
    return start, start.astimezone(UTC) + (length - TICK)


def _start(written: re.Match[str], zone: tzinfo | None) -> datetime:
    clock, name = f"{written['day']}T{written['time'] or '00:00'}", (written["zone"] or "").upper()
    if written["offset"] or name in ("UTC", "GMT"):
        return datetime.fromisoformat(clock + (written["offset"] or "Z").upper())
    early, late = (datetime.fromisoformat(clock).replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    meant = [moment for moment in (early, late) if name in ("", (moment.tzname() or "").upper())]
    if not meant:
        raise BadValue(
            f"{name} is not the time in {zone} on {written['day']}",
            f"Write {early.tzname()}, UTC or an offset such as +01:00.",
        )
    if written["time"] and meant[0].utcoffset() != meant[-1].utcoffset():
        raise BadValue(
            f"The clocks change in {zone} at {clock}",
            f"Add the offset that you mean: {early.isoformat()} or {late.isoformat()}.",
        )
    return meant[0]


def _follow(text: str, position: int, moment: datetime, now: datetime) -> datetime:
    """Apply the steps from `position` on, left to right."""
    on_month_end, word = False, ""
    while True:
        step = _STEP.match(text, position)
        if not step:
            raise BadValue(
                f"Cannot read {shown(text) or 'nothing'} as a date",
                "Write YYYY-MM-DD, YYYY-MM-DDTHH:MM:SS, a signed offset such as -1h (units: s, mi, h, d, "
                f'w, m, y), at "hh:mm", or one of {_WORDS.replace("|", ", ")}.',
            )
        word = (step["word"] or word).lower()
        if word == "now" and step["unit"] == "m":
            raise _minutes_or_months(step["sign"] + step["amount"])
        moved = _apply(step, moment, now)
        if on_month_end and (step["unit"] or "").lower() in ("m", "y"):
            moved = _on_the_clock(moved, _LAST_DAY)
        else:
            stayed = on_month_end and moved.date() == moment.date()
            on_month_end = stayed or (step["word"] or "").lower() == "eom"
        moment, position = moved, step.end()
        if position == len(text):
            return moment


def _minutes_or_months(amount: str) -> BadValue:
    return BadValue(
        f"now{amount}m means minutes in Kibana and Grafana, but m means months here",
        f"Write now{amount}mi for minutes, or {amount}m without now for months.",
    )


def _apply(step: re.Match[str], moment: datetime, now: datetime) -> datetime:
    if step["unit"]:
        unit, amount = step["unit"].lower(), int(step["sign"] + step["amount"])
        if unit in _ELAPSED:
            return (moment.astimezone(UTC) + _ELAPSED[unit] * amount).astimezone(moment.tzinfo)
        return _on_the_clock(moment, _CALENDAR[unit] * amount)
    if step["hour"]:
        return moment.replace(
            hour=int(step["hour"]), minute=int(step["minute"]), second=0, microsecond=0, fold=0
        )
    word = step["word"].lower()
    if word in NAMED_DAYS:
        day = now.astimezone(moment.tzinfo).date() + timedelta(NAMED_DAYS[word])
        return datetime.combine(day, moment.timetz())
    return now if word == "now" else _on_the_clock(moment, _FIXED[word])


def _on_the_clock(moment: datetime, change: relativedelta) -> datetime:
    """Where the last hour of a day is repeated, the day ends with the second."""
    moved = moment + change
    return moved.replace(fold=int(moved.time() == time.max))
