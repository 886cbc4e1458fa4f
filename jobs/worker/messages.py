"""What a supervisor and a handler process say to each other.

An attempt is known by a number that the supervisor gives it. Times are monotonic.
"""

from enum import Enum

from msgspec import Struct

from jobs.core.work import Batch, Outcome, StepResult, Work

# A handler that has not ended this long after it was told to stop is killed.
STOP_SECONDS = 1.0


class Kind(Enum):
    """How a process runs its handlers."""

    SERIAL = "serial"
    THREADS = "threads"
    COROUTINES = "coroutines"

    @property
    def is_shared(self) -> bool:
        return self is not Kind.SERIAL


class _Message(Struct, tag=True, array_like=True, gc=False):
    pass


class Become(_Message):
    """The first command to a process. `connections` is the most that it may open to each database."""

    kind: Kind
    connections: int


class Run(_Message):
    """Work from one batch, numbered from `first`."""

    first: int
    origin: float
    start_by: float
    work: list[Work]


class Stop(_Message):
    number: int


class StepsStored(_Message):
    """For each step's ticket, whether it was stored, or the reason why it never can be."""

    answers: list[tuple[int, bool | str]]


Command = Become | Run | Stop | StepsStored


class Started(_Message):
    """Written before the clock is compared with `start_by`.

    So once that time has passed, the supervisor knows that work with no such entry will never start.
    """

    number: int
    at: float


class TooLate(_Message):
    """The attempt did not start after all."""

    number: int


class Logged(_Message):
    number: int
    text: str


class Progressed(_Message):
    number: int
    done: int
    total: int | None
    message: str | None


class ProviderTask(_Message):
    number: int
    id: str | None


class StepEnded(_Message):
    number: int
    ticket: int
    name: str
    result: str
    started: float
    finished: float

    def result_of(self, batch: Batch, work: Work) -> StepResult:
        return StepResult(
            batch, work, self.name, self.result, self.started - batch.origin, self.finished - batch.origin
        )


class TimedOut(_Message):
    number: int


class Ended(_Message):
    number: int
    outcome: Outcome


class Alive(_Message):
    """The process is still able to enforce its timeouts."""


class Retiring(_Message):
    """The process should be replaced. With no reason, it has stopped a handler and waits to be killed."""

    reason: str | None


Note = Logged | Progressed | ProviderTask
Entry = Started | TooLate | Note | StepEnded | TimedOut | Ended | Alive | Retiring
