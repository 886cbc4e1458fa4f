"""Cron expressions and their ticks.

The library finds the times on a wall clock that match. Which moments those are in a zone is decided here.
"""

from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from jobs.core import values
from jobs.errors import InvalidInput

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
# Each field's name, its first value and how many it has.
FIELDS = (
    ("second", 0, 60),
    ("minute", 0, 60),
    ("hour", 0, 24),
    ("day-of-month", 1, 31),
    ("month", 1, 12),
    ("day-of-week", 0, 7),
)
SECOND = timedelta(seconds=1)
# A schedule with no tick for this long has none.
HORIZON = timedelta(days=50 * 366)


def schedule(name: str, value: object) -> str:
    expression = stored_schedule(name, value)
    for field, (unit, _, size) in zip(_fields(expression), FIELDS, strict=True):
        for term in field.split(","):
            if _step_is_ignored(term, size):
                raise InvalidInput(
                    f"{name} {expression!r} would not keep the interval that it names: a step counts within "
                    f"the {unit} field, which has {size} values, so {term!r} matches only one of them. "
                    "Put the step in a larger field, as in '0 */2 * * *' for every two hours."
                )
    return expression


def stored_schedule(name: str, value: object) -> str:
    """Also accepts a step that is too long for its field, which an earlier release may have stored."""
    expression = " ".join(values.text(name, value).split())
    try:
        _next_match(expression, datetime.now(UTC).replace(tzinfo=None))
    except (CronSimError, ValueError, StopIteration) as error:
        reason = str(error).lower() or "it never fires"
        raise InvalidInput(f"{name} {expression!r} is not a valid cron expression: {reason}.") from None
    return expression


def timezone(name: str, value: object) -> str:
    key = values.text(name, value).strip()
    # "localtime" is a zone on some systems, and would differ from one worker's machine to the next.
    if key != "localtime":
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(key).key
    raise InvalidInput(f"{name} {key!r} is not a time zone; use a name such as 'Europe/Paris'.")


def next_tick(expression: str, zone: str | None, after: datetime) -> datetime:
    if tick := _first_tick(expression, ZoneInfo(zone or "UTC"), after):
        return tick
    raise InvalidInput(f"The schedule {expression!r} never fires in {zone or 'UTC'} after {after:%Y-%m-%d}.")


def upcoming(expression: str, zone: str | None, after: datetime, count: int = 5) -> list[datetime]:
    ticks = [next_tick(expression, zone, after)]
    while len(ticks) < count and (tick := _first_tick(expression, ZoneInfo(zone or "UTC"), ticks[-1])):
        ticks.append(tick)
    return ticks


def require_a_tick(expression: str, zone: str) -> None:
    next_tick(expression, zone, datetime.now(UTC))


def latest_tick(expression: str, zone: str | None, now: datetime) -> datetime:
    """The last tick that is not after `now`; or a time long ago, if there is none."""

    def tick_since(moment: datetime) -> datetime | None:
        tick = _first_tick(expression, ZoneInfo(zone or "UTC"), moment)
        return tick if tick and tick <= now else None

    span = SECOND
    while not (latest := tick_since(now - span)):
        if span > HORIZON:
            return now - span
        span *= 8
    none_after = now
    while following := tick_since(latest):
        middle = following + (none_after - following) / 2
        if later := tick_since(middle):
            latest = later
        else:
            latest, none_after = following, middle
    return latest


def in_words(expression: str) -> str:
    fields = [
        ",".join(_as_it_acts(term, first, size) for term in field.split(","))
        for field, (_, first, size) in zip(_fields(expression), FIELDS, strict=True)
    ]
    return CronSim(" ".join(fields), datetime.now(UTC)).explain()


def _fields(expression: str) -> list[str]:
    fields = SHORTHANDS.get(expression.lower(), expression).upper().split()
    return ["0", *fields] if len(fields) == 5 else fields


def _step_is_ignored(term: str, size: int) -> bool:
    start, _, step = term.partition("/")
    return bool(step) and (int(step) > size or start in ("L", "LW"))


def _as_it_acts(term: str, first: int, size: int) -> str:
    if not _step_is_ignored(term, size):
        return term
    return term.partition("/")[0].partition("-")[0].replace("*", str(first))


def _next_match(expression: str, wall: datetime) -> datetime:
    return next(CronSim(" ".join(_fields(expression)), wall))


def _first_tick(expression: str, zone: ZoneInfo, after: datetime) -> datetime | None:
    # With a wildcard hour or minute, a schedule ticks whenever the clock shows a match. Any other ticks once
    # for each match: the first time that the clock shows it, or when the clock skips it.
    keeps_pace = any(field.startswith("*") for field in _fields(expression)[1:3])
    with suppress(StopIteration, OverflowError, ValueError):  # Nothing matches, or the calendar ends.
        after = after.astimezone(UTC)
        tick = _first_ahead_on_the_clock(expression, zone, after, keeps_pace)
        again = _moments(_wall(after, zone), zone)[1]
        if keeps_pace and again > after and tick >= (change := _change(zone, after, again)):
            # The clock goes back first, and may then show a match that it has already passed.
            return _first_ahead_on_the_clock(expression, zone, change, keeps_pace, inclusive=True)
        return tick
    return None


def _first_ahead_on_the_clock(
    expression: str, zone: ZoneInfo, after: datetime, keeps_pace: bool, inclusive: bool = False
) -> datetime:
    start = wall = _wall(after, zone) - SECOND * inclusive
    while wall - start < HORIZON:
        wall = _next_match(expression, wall)
        first, second = _moments(wall, zone)
        if first > second:  # The clock skips it.
            change = _change(zone, second, first)
            if not keeps_pace:
                return change
            wall = _wall(change, zone) - SECOND
        elif first >= after:
            return first
        elif keeps_pace:
            return second
    raise ValueError("The clock skips every match.")


def _wall(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment.astimezone(zone).replace(tzinfo=None, fold=0)


def _moments(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """A time on the clock, read with the offset from before and from after any change that it falls in."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return first, second


def _change(zone: ZoneInfo, before: datetime, after: datetime) -> datetime:
    """The first second between these two that has the later one's offset."""
    before, offset = before.replace(microsecond=0), after.astimezone(zone).utcoffset()

    def has_changed(seconds: int) -> bool:
        return (before + SECOND * seconds).astimezone(zone).utcoffset() == offset

    return before + SECOND * bisect_left(range((after - before) // SECOND + 1), True, key=has_changed)
