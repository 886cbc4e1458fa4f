"""Jobs written for 0.1.0. Both releases run this file unchanged."""

import logging
import os

from jobs import PermanentError, current, job, recurring


def note(line):
    with open("ran", "a") as file:
        print(line, file=file)


@job(name="echo", api=True)
def echo(name, *args, **kwargs):
    note(name)
    return {"args": args, "kwargs": kwargs}


@job(name="loosely_annotated")
def loosely_annotated(order_id: int, when: str = None) -> None:  # noqa: RUF013
    note("loose")
    return [order_id, when]


@job(name="chatty")
def chatty():
    logging.getLogger("shop").warning("half way")
    current().progress(1, 2)
    current().set_provider_task_id("task-7")


@job(name="log_in", max_attempts=1)
def log_in(user, password):
    if not os.environ.get("FIXED"):
        raise ValueError(f"{user} was refused with {password}")
    note("logged in")


@job(name="flaky", backoff=3000)
def flaky():
    if current().attempt == 1:
        raise TimeoutError("no reply after 30 s")
    note(f"flaky {current().attempt}")


@job(name="pages", concurrency=4)
def pages(name, page=None):
    if page == 2 and name == "broken" and not os.environ.get("FIXED"):
        raise PermanentError("page 2 is broken")
    note(f"{name} {page}")
    current().add_documents(10)
    for number in (1, 2, 3) if page is None else ():
        current().spawn(name, page=number)


@job(name="collect")
def collect():
    note(f"collect from {current().query_from:%Y}")
    current().add_documents(1)


@job(name="report")
def report():
    note("report")


recurring("yearly_report", "0 3 1 1 *", report)
