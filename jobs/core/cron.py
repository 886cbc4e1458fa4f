from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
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


def schedule(name: str, value: Any) -> str:
    expression = " ".join(values.text(name, value).split())
    try:
        next(_ticks(expression, "UTC", datetime.now(UTC)))
    except (CronSimError, ValueError, StopIteration) as error:
        reason = str(error).lower() or "it never fires"
        raise InvalidInput(f"{name} {expression!r} is not a valid cron expression: {reason}.") from None
    return expression


def timezone(name: str, value: Any) -> str:
    key = values.text(name, value).strip()
    # "localtime" is a zone on some systems, and would differ from one worker's machine to the next.
    if key != "localtime":
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(key).key
    raise InvalidInput(f"{name} {key!r} is not a time zone; use a name such as 'Europe/Paris'.")


def next_tick(expression: str, zone: str | None, after: datetime) -> datetime:
    # In the hour that clocks repeat, a tick that is later on the wall can be earlier in fact.
    ticks = (tick.astimezone(UTC) for tick in _ticks(expression, zone, after))
    try:
        return next(tick for tick in ticks if tick > after)
    except (StopIteration, OverflowError, ValueError):  # Clocks always skip it, or the calendar ends.
        raise InvalidInput(
            f"The schedule {expression!r} never fires in {zone or 'UTC'} after {after:%Y-%m-%d}."
        ) from None


def require_a_tick(expression: str, zone: str) -> None:
    next_tick(expression, zone, datetime.now(UTC))


def latest_tick(expression: str, zone: str | None, now: datetime) -> datetime:
    """The last tick that is not after `now`."""
    ticks = _ticks(expression, zone, now + timedelta(seconds=1), reverse=True)
    return next(tick for tick in (tick.astimezone(UTC) for tick in ticks) if tick <= now)


def in_words(expression: str) -> str:
    return _ticks(expression, None, datetime.now(UTC)).explain()


def _ticks(expression: str, zone: str | None, start: datetime, reverse: bool = False) -> CronSim:
    local = start.astimezone(ZoneInfo(zone or "UTC"))
    return CronSim(SHORTHANDS.get(expression.lower(), expression), local, reverse=reverse)
