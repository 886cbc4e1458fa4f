import re
from datetime import timedelta
from pathlib import Path

from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from jobs.models import Worker
from jobs.signals import job_failed
from jobs.testing import run_jobs
from tests.support.sample_jobs import job_in

MANUAL = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()


def test_prometheus_can_scrape_backlog_waits_outcomes_and_workers(api, client, sample):
    for state in ("succeeded", "failed", "scheduled"):
        job_in(state, sample, queue="mail")
    now = timezone.now()
    sample.echo.using(queue="mail", run_at=now - timedelta(minutes=5)).enqueue()
    api.post("queues/mail/pause")
    alive = {"started": now, "seen": now, "expires": now + timedelta(hours=1)}
    Worker.objects.create(
        name="w", host="h", pid=1, queues=["default"], handlers=["echo"], recurring=[], **alive
    )

    accept = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5"
    response = client.get("/api/metrics", headers={"Authorization": f"Bearer {api.key}", "Accept": accept})
    assert response["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = [
        sample for family in text_string_to_metric_families(response.text) for sample in family.samples
    ]
    value = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
    assert value["jobs_backlog", "mail"] == 1 and value["jobs_backlog", "default"] == 0
    assert value["jobs_stored", "mail", "scheduled"] == 1
    assert value["jobs_oldest_wait_seconds", "mail"] >= 300
    assert (
        value["jobs_executions_total", "failed", "mail"]
        == value["jobs_executions_total", "mail", "succeeded"]
        == 1
    )
    assert value["jobs_queue_paused", "mail"] == value["jobs_unserved", "mail"] == value["jobs_workers",] == 1
    assert (value["jobs_queue_workers", "mail"], value["jobs_queue_workers", "default"]) == (0, 1)
    assert {sample.name for sample in samples} == set(re.findall(r"\bjobs_[a-z_]+", MANUAL)) - {"jobs_key"}


def test_the_manuals_receiver_hears_of_a_final_failure(sample, caplog):
    example = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], example)
    try:
        job = sample.explode.enqueue()
        run_jobs()
    finally:
        job_failed.disconnect(example["report"])
    [page] = [record.message for record in caplog.records if record.name == "pager"]
    assert str(job.id) in page and "TimeoutError" in page
    [failure] = [record for record in caplog.records if record.name == "jobs.worker" and record.exc_info]
    assert failure.exc_info[0] is TimeoutError
    assert all(hasattr(failure, name) for name in re.findall(r"`(\w+)`", MANUAL.partition("| Attribute")[2]))
