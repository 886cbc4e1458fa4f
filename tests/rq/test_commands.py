"""django-rq's own commands, in a project that has changed only its settings."""

import pytest

from jobs.models import Job
from tests.rq.processes import Project
from tests.support.waiting import wait_until

CRON = """
from rq import cron
from tests.rq import tasks

cron.register(tasks.add, queue_name="low-priority", args=(1, 2), interval=3600)
"""


@pytest.mark.once
def test_a_job_from_rqcron_is_recorded_and_run_by_a_pool(project, database_url, redis_url, tmp_path):
    (tmp_path / "timetable.py").write_text(CRON)
    with Project(tmp_path, database_url, redis_url) as site:
        site.start("rqcron", "timetable")
        pool = site.start("rqworker-pool", "default", "low-priority", "--num-workers", 2)

        job = wait_until(Job.objects.filter(stored_state="succeeded").first, 60, lambda: pool.log)

        assert (job.handler, job.queue, job.args, job.result) == (
            "tests.rq.tasks.add",
            "low-priority",
            [1, 2],
            3,
        )
        assert pool.stop() == 0
        assert "Traceback" not in pool.log
