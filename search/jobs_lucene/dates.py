"""Written dates, and expressions such as `fom-1m` or `yesterday at "09:30"`."""

import re
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import SA, SU, relativedelta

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
_UNITS = {
    "s": relativedelta(seconds=1),
    "mi": relativedelta(minutes=1),
    "h": relativedelta(hours=1),
    "d": relativedelta(days=1),
    "w": relativedelta(weeks=1),
    "m": relativedelta(months=1),
    "y": relativedelta(years=1),
}
_WORDS = "|".join(["now", *NAMED_DAYS, *_FIXED])
_FLAGS = re.ASCII | re.IGNORECASE | re.VERBOSE
_WRITTEN = re.compile(
    r"""(?P<day>\d{4}-\d\d-\d\d)
        (?:[T\ ](?P<time>\d\d:\d\d(?P<second>:\d\d(?:[.,](?P<fraction>\d+))?)?))?
        (?:\ ?(?P<zone>Z | [+-]\d\d:[0-5]\d | (?(time)[+-]\d\d(?:[0-5]\d)?|(?!))))?
        (?![\w:])""",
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
    rf"""\s+(?: {_WORDS} | [+-]\d+(?:mi|[shdwmy]) | (?:at\s*["“”]?)?\d\d?:\d\d[^\s)]* )(?![^\s)])""", _FLAGS
)


def span(text: str, now: datetime) -> tuple[datetime, datetime]:
    """The first and last instant of a written day, minute or second; an expression's instant, twice."""
    text = text.strip()
    try:
        first, last = _span(text, now.astimezone(UTC))
        return first.astimezone(UTC), last.astimezone(UTC)
    except BadValue:
        raise
    except (OverflowError, ValueError):
        raise BadValue(
            f"There is no such date as {shown(text)}", "Use a real day and time in the years 1 to 9999."
        ) from None


def is_written(text: str) -> bool:
    return bool(_WRITTEN.fullmatch(text.strip()))


def _span(text: str, now: datetime) -> tuple[datetime, datetime]:
    written = _WRITTEN.match(text)
    if not written:
        instant = _follow(text, 0, now, now)
        return instant, instant
    zone = (written["zone"] or "Z").upper()
    start = datetime.fromisoformat(f"{written['day']}T{written['time'] or '00:00'}{zone}")
    if written.end() == len(text):
        return start, start + (_length(written) - TICK)
    instant = _follow(text, written.end(), start, now)
    return instant, instant


def _length(written: re.Match[str]) -> timedelta:
    if written["second"]:
        return TICK * 10 ** max(0, 6 - len(written["fraction"] or ""))
    return timedelta(minutes=1) if written["time"] else timedelta(days=1)


def _follow(text: str, position: int, moment: datetime, now: datetime) -> datetime:
    """Apply the steps from `position` on, left to right."""
    on_month_end = False
    while True:
        step = _STEP.match(text, position)
        if not step:
            raise BadValue(
                f"Cannot read {shown(text) or 'nothing'} as a date",
                "Write YYYY-MM-DD, YYYY-MM-DDTHH:MM:SS, a signed offset such as -1h (units: s, mi, h, d, "
                f'w, m, y), at "hh:mm", or one of {_WORDS.replace("|", ", ")}.',
            )
        moved = _apply(step, moment, now)
        if on_month_end and (step["unit"] or "").lower() in ("m", "y"):
            moved += _LAST_DAY
        else:
            stayed = on_month_end and moved.date() == moment.date()
            on_month_end = stayed or (step["word"] or "").lower() == "eom"
        moment, position = moved, step.end()
        if position == len(text):
            return moment


def _apply(step: re.Match[str], moment: datetime, now: datetime) -> datetime:
    if step["unit"]:
        return moment + _UNITS[step["unit"].lower()] * int(step["sign"] + step["amount"])
    if step["hour"]:
        return moment.replace(hour=int(step["hour"]), minute=int(step["minute"]), second=0, microsecond=0)
    word = step["word"].lower()
    if word in NAMED_DAYS:
        day = now.astimezone(moment.tzinfo).date() + timedelta(NAMED_DAYS[word])
        return datetime.combine(day, moment.timetz())
    return now if word == "now" else moment + _FIXED[word]
