import asyncio
import time

from jobs import current, job

SLOTS = 4_000
RATE = 500


@job(name="noop")
def noop():
    pass


@job(name="nap")
def nap(seconds):
    time.sleep(seconds)


@job(name="fan_out")
def fan_out(children):
    for _ in range(children):
        current().spawn(0)


@job(name="broken", queue="deploy", max_attempts=1)
def broken(number):
    raise KeyError(f"account_{number}")


@job(name="wait_long", slots=SLOTS)
async def wait_long():
    await asyncio.sleep(3600)


@job(name="rated", rate=f"{RATE}/s")
def rated():
    return time.monotonic()
