import time

from jobs import current, job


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
