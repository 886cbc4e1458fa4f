import time


def wait_until(condition, timeout=30, message=None, interval=0.02):
    """Return the first true value of `condition()`, or fail. `message` may be a function."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = message() if callable(message) else message
            raise AssertionError(f"Still waiting after {timeout} s: {detail or condition.__qualname__}")
        time.sleep(interval)
    return value
