"""The Inspector's progress bar, which must agree with the job's state."""

from collections.abc import Mapping
from typing import NamedTuple

from jobs.admin import wording
from jobs.core.states import COMPLETED, SUCCEEDED
from jobs.models import Job, WorkItem


class Bar(NamedTuple):
    done: int
    total: int | None
    unit: str
    # None if there is no total.
    percent: int | None
    tone: str
    message: str | None = None


def percent(done: int | None, total: int | None) -> int | None:
    return min(100, 100 * (done or 0) // total) if total else None


def bar(job: Job, item: WorkItem | None, tally: Mapping[str, int]) -> Bar | None:
    """What the chosen item reported, or else the job's completed items, or else its handler's report."""
    if item and item.progress_done is not None:
        return _reported(item, item.state)
    roots = WorkItem.stored.filter(job_id=job.id, execution=job.execution, parent__isnull=True)
    root = roots.filter(progress_done__isnull=False).defer("args", "kwargs", "result").first()
    if not job.fanned_out:
        return _reported(root, job.state) if root else None
    done, total = tally.get(COMPLETED, 0), sum(tally.values())
    if _has_succeeded(job) and done < total:
        reason = f"The other {total - done:,} did not need to run"
        limit = f": the limit of {job.max_documents:,} documents was reached" if job.max_documents else ""
        return Bar(done, None, "work items completed", 100, "completed", f"{reason}{limit}.")
    message = root.progress_message if root else None
    return Bar(done, total, "work items completed", percent(done, total), wording.status(job.state), message)


def _has_succeeded(job: Job) -> bool:
    """A periodic job waits for its next tick instead."""
    return job.state == SUCCEEDED or bool(job.schedule and job.finished and not job.error)


def _reported(item: WorkItem, state: str) -> Bar:
    done, total = item.progress_done or 0, item.progress_total
    if item.stored_state == COMPLETED and done != total:  # Its handler did not report the end.
        return Bar(done, None, "done at its last report", 100, "completed", item.progress_message)
    return Bar(done, total, "done", percent(done, total), wording.status(state), item.progress_message)
