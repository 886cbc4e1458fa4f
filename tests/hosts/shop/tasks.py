from jobs import current, job


@job(name="echo")
def echo(*args, **kwargs):
    return {"args": args, "kwargs": kwargs}


@job(name="decline", max_attempts=1)
def decline():
    raise ValueError("the card was declined")


@job(name="pages")
def pages(page=None):
    current().add_documents(1)
    for number in (1, 2) if page is None else ():
        current().spawn(page=number)


def make_history():
    """Jobs of every shape, with JSON that a careless round trip would change. Two are left to run."""
    from jobs.testing import run_jobs

    described = echo.using(label="spring", tags=["eu", "b2b"], query={"z": ["volcano"], "a": None})
    described.enqueue("1", 1.0, None, "null", text='{"a": 1}', nested={"é": [True]})
    decline.enqueue()
    pages.enqueue()
    run_jobs()
    echo.enqueue("waiting")
    pages.enqueue()
    echo.using(delay=3600).enqueue()
    echo.using(ready=False, unique_key="held").enqueue()
    echo.using(schedule="0 3 1 1 *").enqueue()
