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
