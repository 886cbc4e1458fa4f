"""The states of jobs and work items, and the other words that people use for them."""

from typing import Final

NOT_READY: Final = "notReady"
SCHEDULED: Final = "scheduled"
READY: Final = "ready"
RUNNING: Final = "running"
SUCCEEDED: Final = "succeeded"
FAILED: Final = "failed"
DISCARDED: Final = "discarded"
CANCELLED: Final = "cancelled"
DELETED: Final = "deleted"
DISABLED: Final = "disabled"
# A work item's word for SUCCEEDED.
COMPLETED: Final = "completed"

WAITING: Final = (NOT_READY, SCHEDULED, READY)
UNFINISHED: Final = (*WAITING, RUNNING, DISABLED)
ENDED: Final = (SUCCEEDED, FAILED, DISCARDED, CANCELLED)
# The states from which an execution can still go on.
REVIVABLE: Final = (*UNFINISHED, FAILED, DISCARDED)
JOB_STATES: Final = (*UNFINISHED, *ENDED, DELETED)
# Cancelled and deleted jobs are found only by search or id.
LISTED: Final = tuple(state for state in JOB_STATES if state not in (CANCELLED, DELETED))
WORK_ITEM_STATES: Final = tuple(COMPLETED if state == SUCCEEDED else state for state in JOB_STATES)

ONE_TIME: Final = "oneTime"
PERIODIC: Final = "periodic"
JOB_TYPES: Final = (ONE_TIME, PERIODIC)

# The explorer's and the command line's words.
ALIASES: Final = {
    "waiting": WAITING,
    "pending": WAITING,
    "delayed": (SCHEDULED,),
    "active": (RUNNING,),
    "completed": (SUCCEEDED,),
}
