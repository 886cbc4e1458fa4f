import re
from datetime import timedelta
from pathlib import Path

from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from jobs.models import Job, Worker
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
    for name in ("jobs_run_seconds", "jobs_wait_seconds"):
        assert value[f"{name}_count", "echo", "mail"] == value[f"{name}_bucket", "+Inf", "echo", "mail"] == 1
        assert (
            value[f"{name}_bucket", "60.0", "echo", "mail"] == 1 > value[f"{name}_sum", "echo", "mail"] / 60
        )
    assert value["jobs_schedules_overdue",] == value["jobs_declarations_cancelled",] == 0

    def family(name):
        return re.sub("_(bucket|count|sum)$", "", name)

    documented = set(map(family, re.findall(r"\bjobs_[a-z_]+", MANUAL))) - {"jobs_key"}
    assert {family(sample.name) for sample in samples} == documented


def test_the_metrics_show_an_overdue_schedule(api, sample):
    job = sample.echo.using(schedule="@hourly").enqueue()
    Job.objects.filter(id=job.id).update(next_tick=timezone.now() - timedelta(hours=2))
    value = dict(re.findall(r"(?m)^(jobs_schedule\w+) (.+)$", api.send("GET", "metrics").text))
    assert (
        float(value["jobs_schedules_overdue"]) == 1 and float(value["jobs_schedule_overdue_seconds"]) >= 7200
    )


def test_each_handler_has_a_summary(api, sample):
    for state in ("succeeded", "succeeded", "failed"):
        job_in(state, sample)
    echo, explode = api.get("handlers/summary", window="1d")
    assert [(it["name"], it["succeeded"], it["failed"]) for it in (echo, explode)] == [
        ("echo", 2, 0),
        ("explode", 0, 1),
    ]
    for times in (echo["run_ms"], echo["wait_ms"]):
        assert 0 <= times["p50"] <= times["p95"] <= times["p99"]
    assert "1h, 1d, 1w" in api.error(400, "GET", "handlers/summary?window=5y")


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
