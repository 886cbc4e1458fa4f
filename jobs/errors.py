from datetime import timedelta

MAX_SECONDS = 100 * 365 * 86400


class JobsError(Exception):
    """An error whose message is written for the person who caused it."""


class InvalidInput(JobsError, ValueError):
    """A value that cannot be accepted. Nothing was changed."""


class NotFound(JobsError, LookupError):
    """No job has that id."""


class Refused(JobsError):
    """The job's state does not allow the action. Nothing was changed."""


class BadDeclaration(JobsError, ValueError):
    """A module that declares jobs is wrong; the message gives the file, line and excerpt."""


class NoJobsRegistered(JobsError):
    def __init__(self) -> None:
        super().__init__(
            "NoJobsRegistered: declare a job with @job in an installed app's tasks.py, "
            "or name its module in JOBS_MODULES."
        )


class PermanentError(Exception):
    """Raise this in a handler to fail the work with no retry."""


class BadStep(InvalidInput, PermanentError):
    """A step that is written wrongly, or whose result cannot be stored. A retry would not help."""


class RetryLater(Exception):
    """Raise this in a handler to run the job again after a wait. It spends no attempt and is no error."""

    def __init__(self, wait: float | timedelta) -> None:
        seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds <= MAX_SECONDS:
            raise InvalidInput(f"RetryLater takes seconds or a timedelta, up to 100 years, not {wait!r:.60}.")
        # A wait worked out from a date, as in Retry-After, may be just in the past.
        self.seconds = float(max(seconds, 0))
        super().__init__(self.seconds)


class Stopped(BaseException):
    """Raised inside a handler that was cancelled or timed out. `except Exception` does not catch it."""
