"""The table of actions: what may be done to a job in each state, and who may do it."""

from dataclasses import dataclass

from jobs.core.states import (
    DISABLED,
    DISCARDED,
    ENDED,
    FAILED,
    NOT_READY,
    RUNNING,
    SCHEDULED,
    SUCCEEDED,
    UNFINISHED,
    WAITING,
)

OPERATE = "jobs.operate_job"
REMOVE = "jobs.remove_job"


@dataclass(frozen=True)
class Action:
    name: str
    past: str
    sources: tuple[str, ...]
    permission: str = OPERATE
    # Whether an interface asks first.
    confirm: bool = False
    # True or False if it is only for periodic jobs, or only for the others.
    periodic: bool | None = None
    # Whether it takes running work away from its worker.
    stops: bool = False
    # Whether an ended job comes back, and so needs its unique_key again.
    revives: bool = False

    def allows(self, state: str, periodic: bool) -> bool:
        return state in self.sources and self.periodic in (None, periodic)

    def refusal(self, state: str, periodic: bool) -> str:
        if self.periodic not in (None, periodic):
            return f"it is {'' if periodic else 'not '}periodic, so it cannot be {self.past}"
        *others, last = self.sources
        choices = f"{', '.join(others)} or {last}" if others else last
        return f"it is {state}; only a {choices} job can be {self.past}"


ACTIONS = {
    action.name: action
    for action in (
        Action("promote", "promoted", (SCHEDULED, NOT_READY)),
        Action("retry", "retried", (FAILED, DISCARDED), periodic=False, revives=True),
        Action(
            "move_to_wait", "retried", (RUNNING, FAILED, DISCARDED), periodic=False, stops=True, revives=True
        ),
        Action("requeue", "requeued", (SUCCEEDED,), periodic=False, revives=True),
        Action("fail", "failed", (RUNNING,), confirm=True, stops=True),
        Action("discard", "discarded", WAITING, periodic=False),
        Action("cancel", "cancelled", (*UNFINISHED, FAILED, DISCARDED), REMOVE, confirm=True, stops=True),
        Action("delete", "deleted", ENDED, REMOVE, confirm=True),
        Action("disable", "disabled", (*WAITING, RUNNING), periodic=True),
        Action("enable", "enabled", (DISABLED,), periodic=True),
    )
}
