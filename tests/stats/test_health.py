from datetime import UTC, datetime, timedelta

import pytest

from jobs.models import Job, Worker
from jobs.stats import health

pytestmark = pytest.mark.django_db


def test_an_rq_job_waits_in_view_and_needs_only_a_worker_on_its_queue():
    now = datetime.now(UTC)
    times = dict.fromkeys(("created", "updated", "preferred_start_time"), now - timedelta(minutes=10))
    lane = {"queue": "low-priority", "handler": "shop.mail.send", "stored_state": "ready"}
    Job.objects.bulk_create([Job(id="0" * 32, rq_job_id="abc", single_item=True, **lane, **times)])
    assert health.oldest_waits()["low-priority"] >= timedelta(minutes=10)
    life = {"started": now, "seen": now, "expires": now + timedelta(hours=1)}
    Worker.objects.create(name="jobs work", host="h", pid=1, handlers=[], recurring={}, **life)
    assert health.unserved() == [("low-priority", "shop.mail.send", 1)]
    Worker.objects.update(queues=["low-priority"])
    assert health.unserved() == []
