"""Real RQ jobs travel as history, without their pickles."""

import pytest

from jobs.db import sql
from jobs.engine.operate import act
from jobs.errors import Refused
from jobs.models import Attempt, Job
from jobs.models.rq_job import RQJob
from tests.rq import tasks
from tests.rq.conftest import ME, project, queue, record_of, workers  # noqa: F401
from tests.transfer.helpers import exported, imported, parsed, wipe


@pytest.mark.once
def test_they_keep_their_records_and_masking_and_cannot_run_again(queue, workers):  # noqa: F811
    done, failed = queue.enqueue(tasks.chatty, "ann"), queue.enqueue(tasks.log_in, "ann", "hunter2-secret")
    workers.drain()
    waiting = queue.enqueue(tasks.note, "waiting")
    content = exported()
    assert imported(content, resume=True).jobs == 0 and record_of(waiting).state == "ready"

    sql.run(f"DELETE FROM {RQJob._meta.db_table}")
    wipe()
    result = imported(content, resume=True)
    assert (result.jobs, result.skipped, result.unknown_keys, RQJob.objects.count()) == (3, 0, set(), 0)
    assert [record_of(each).state for each in (done, failed, waiting)] == ["succeeded", "failed", "cancelled"]
    assert "Hello, ann" in Attempt.objects.get(job_id=record_of(done).id).logs
    assert "hunter2" not in record_of(failed).masked_error
    ended = Job.objects.exclude(rq_job_id=waiting.id)
    assert all(record in parsed(content) for record in parsed(exported(ended)))
    for action, each in (("requeue", done), ("retry", failed)):
        with pytest.raises(Refused):
            act(action, record_of(each).id, ME)
    assert queue.job_ids == [waiting.id]
