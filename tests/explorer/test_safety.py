"""Permissions, escaping, masking, huge values and bad input."""

import json
import re
from uuid import uuid4

import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client

from jobs.stats import queues
from jobs.stats.attempts import attempts_of
from jobs.testing import run_jobs
from tests.explorer import shop
from tests.explorer.screen import statements

HOSTILE = "<script>alert(1)</script>\"'><img src=x hx-get=/>"


def pages(job):
    tabs = ("failures", "handlers", "queues", "schedules", "breakdown?queue=", job.id)
    return ["/jobs?queue=", *(f"/jobs/{tab}" for tab in tabs)]


def text_of(client, path):
    response = client.get(path)
    assert response.status_code == 200, path
    return response.text


def test_pages_need_a_staff_login_and_the_permission_to_view(client, db):
    [job] = shop.failed()
    paths = [*pages(job), "/jobs/complete", "/jobs/count", "/jobs/matches", f"/jobs/{job.id}/query"]
    assert all(client.get(path).url.startswith("/admin/login/") for path in paths)
    client.force_login(User.objects.create_user("staff", is_staff=True))
    assert {client.get(path).status_code for path in paths} == {403}
    assert "/admin/jobs/job/" not in text_of(client, "/admin/")


def test_a_viewer_sees_no_buttons_and_cannot_post(viewer, staff):
    [job] = shop.failed()
    shop.charge.using(schedule="@daily").enqueue()
    for path in pages(job):
        assert "data-action=" not in (text := text_of(viewer, path))
        assert "checkbox" not in text
    operator, confirm = Client(), "/jobs/matches/confirm?status=failed&action=retry"
    operator.force_login(staff("Jobs operator"))
    refused = [
        viewer.get(confirm),
        viewer.post("/jobs/matches/step", {"token": operator.get(confirm).json()["token"]}),
        viewer.post("/jobs/act", {"action": "retry", "jobs": f"{job.id}:failed"}),
        viewer.post("/jobs/queues/switch", {"action": "pause", "queue": "billing"}),
    ]
    assert {response.status_code for response in refused} == {403}
    assert (shop.states([job]), queues.paused()) == (["failed"], {})


def test_cancelling_needs_a_permission_of_its_own(viewer):
    [job] = shop.failed()
    User.objects.get().user_permissions.add(Permission.objects.get(codename="operate_job"))
    text = text_of(viewer, "/jobs")
    assert 'data-action="retry"' in text
    assert 'data-action="cancel"' not in text
    assert viewer.post("/jobs/act", {"action": "cancel", "jobs": f"{job.id}:failed"}).status_code == 403


def test_an_action_needs_a_post_with_its_csrf_token(staff):
    [job], client = shop.failed(), Client(enforce_csrf_checks=True)
    client.force_login(staff("Jobs operator"))
    fields = {"action": "retry", "jobs": f"{job.id}:failed"}
    assert client.get("/jobs/act", fields).status_code == 405
    assert client.post("/jobs/act", fields).status_code == 403
    assert shop.states([job]) == ["failed"]


def test_payloads_need_their_permission(viewer):
    done = shop.charge.enqueue("PRIVATE", note="PRIVATE", reply="PRIVATE")
    broken, parent = shop.sign_in.enqueue("PRIVATE", "x"), shop.collect.using(query={"pages": 1}).enqueue()
    run_jobs(delayed=True)
    grandchild = parent.work_items.order_by("id").last()
    paths = [f"/jobs/{done.id}", f"/jobs/{broken.id}", f"/jobs/{parent.id}?item={grandchild.id}"]
    secrets = ("PRIVATE", "charging", "Traceback", "&#x27;appendix")
    hidden = "".join(text_of(viewer, path) for path in paths)
    assert [secret for secret in secrets if secret in hidden] == []
    for name in ("args", "kwargs", "result", "logs", "traceback"):
        assert viewer.get(f"/jobs/{done.id}/{name}").status_code == 403
    User.objects.get().user_permissions.add(Permission.objects.get(codename="view_payload"))
    shown = "".join(text_of(viewer, path) for path in paths)
    assert [secret for secret in secrets if secret not in shown] == []


def test_text_from_jobs_stays_text(operator):
    names = dict.fromkeys(("label", "job_name", "unique_key", "data_source", "pipeline_id"), HOSTILE)
    handler = shop.charge.using(tags=[HOSTILE], query={HOSTILE: HOSTILE}, **names)
    job = handler.enqueue(HOSTILE, note=HOSTILE, error=HOSTILE)
    run_jobs()
    handler.using(schedule="@daily").enqueue()
    waiting = shop.charge.using(job_name=HOSTILE, concurrency_key=HOSTILE, after=[job]).enqueue()
    typed = [f"/jobs?{name}={HOSTILE}" for name in ("q", "queue", "status", "field", "from")]
    typed += [f"/jobs/workflows/{job.id}", f"/jobs/{waiting.id}", f"/jobs/{waiting.id}/reschedule"]
    for path in [*pages(job), *typed, f"/jobs/inspector?id={HOSTILE}"]:
        text = text_of(operator, path)
        assert "<script>alert" not in text, path
        assert "<img src=x" not in text, path
    assert "&lt;script&gt;alert(1)" in text_of(operator, f"/jobs/{job.id}")


def test_secrets_are_masked_wherever_they_are(operator):
    secrets = {"nested": [{"API-Key": "hunter2", "clientSecret": {"a": "hunter2"}}], "user": "ada"}
    job = shop.charge.using(query=secrets).enqueue(
        secrets,
        "postgres://ada:hunter2@db/shop",
        access_token="hunter2",
        note="{'password': 'hunter2'}",
        reply=secrets,
    )
    positional = shop.sign_in.enqueue("ada", "hunter2")
    [broken] = shop.failed(error="GET /orders?token=hunter2&page=1 was refused")
    for path in [*pages(broken), f"/jobs/{job.id}", f"/jobs/{positional.id}"]:
        assert "hunter2" not in text_of(operator, path), path
    assert "&quot;ada&quot;" in text_of(operator, f"/jobs/{positional.id}")


def test_a_download_is_exactly_what_is_stored(operator):
    sent = {"password": "hunter2", "total_tokens": 812}
    job = shop.charge.using(query=sent).enqueue(sent, note="token=hunter2", reply=sent)
    run_jobs()
    for name, value in {"args": [sent], "query": sent, "result": sent}.items():
        assert json.loads(text_of(operator, f"/jobs/{job.id}/{name}")) == value
    assert "token=hunter2" in text_of(operator, f"/jobs/{job.id}/logs?attempt={attempts_of(job.id)[0].id}")


def test_a_viewers_download_is_masked_and_says_so(viewer):
    job = shop.delayed(query={"password": "hunter2", "text": "x" * 20_000})
    download = viewer.get(f"/jobs/{job.id}/query")
    assert "hunter2" not in download.text and "query-masked.json" in download["Content-Disposition"]
    assert "Download all of it, masked" in text_of(viewer, f"/jobs/{job.id}")


def test_a_secret_argument_in_an_error_reaches_only_an_operator_who_asks(operator, viewer_too):
    job = shop.echo.enqueue("swordfish")
    shop.after("promote", shop.echo.using(schedule="@daily").enqueue("swordfish"))
    run_jobs()
    asking = f"/jobs/{job.id}?secrets=shown"
    for path in [*pages(job), "/jobs/complete?before=error_kind:"]:
        assert "swordfish" not in text_of(viewer_too, path) + text_of(operator, path), path
    assert "rejected ••••••" in text_of(viewer_too, asking) and "swordfish" not in text_of(viewer_too, asking)
    assert all(text in text_of(operator, asking) for text in ("rejected swordfish", "trying swordfish"))


def test_no_list_reads_a_jobs_large_columns(operator):
    shop.failed(query={"q": "x"}), shop.active(), shop.charge.using(schedule="@daily").enqueue()
    large = re.compile(r'"jobs_job"\."(query|args|kwargs|result|metadata)"')
    for path in ("/jobs?queue=", "/jobs/failures", "/jobs/queues", "/jobs/schedules"):
        assert list(filter(large.search, statements(operator, path))) == []


@pytest.mark.parametrize(
    "error",
    [
        "token=swordfish",
        "Authorization: Bearer swordfish",
        "db_password: 'swordfish'",
        "ftp://ada:swordfish@db",
    ],
)
def test_a_secret_in_an_error_is_in_no_link_and_no_failure_group(operator, error):
    [broken] = shop.failed(error=f"refused {error}")
    for path in pages(broken):
        assert "swordfish" not in text_of(operator, path), path


def test_a_huge_value_is_cut_and_can_be_downloaded(operator):
    deep = [0] * 200_000
    for _ in range(90):
        deep = [deep]
    handler = shop.charge.using(query={"q": "q" * 900_000}, tags=[f"{n:x>255}" for n in range(50)])
    job = handler.enqueue(deep, note="n" * 200_000, error="e" * 200_000)
    run_jobs()
    assert all(len(text_of(operator, path)) < 200_000 for path in pages(job))
    assert text_of(operator, f"/jobs/{job.id}").count("Download all of it") == 5
    assert json.loads(text_of(operator, f"/jobs/{job.id}/args")) == [deep]


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("/jobs?status=broken", "is not a status"),
        ("/jobs?queue=No%00pe", 'id="problem"'),
        ("/jobs?q=a%00(", 'id="problem"'),
        ("/jobs?field=nope&value=x", 'id="problem"'),
        ("/jobs?page=-1", "Page 1"),
        ("/jobs?page=999999999", "No more jobs"),
        ("/jobs?status=+Failed+", "declined"),
        ("/jobs/failures?page=9", "No more causes"),
        ("/jobs/inspector?id=12", "is not a job id"),
    ],
)
def test_an_odd_address_gets_a_page_that_explains(operator, address, said):
    shop.failed()
    assert said in text_of(operator, address)


def test_a_bad_request_is_refused_and_changes_nothing(operator):
    [job] = shop.failed()
    for path, fields in (
        ("act", {"action": "explode", "jobs": f"{job.id}:failed"}),
        ("act", {"action": "retry", "jobs": f"{job.id}:failed,12:failed"}),
        ("act", {"action": "retry", "jobs": str(job.id)}),
        ("matches/step", {"token": "made up"}),
        ("queues/switch", {"action": "pause", "queue": "two\nlines"}),
    ):
        assert operator.post(f"/jobs/{path}", fields).status_code == 400
    assert (shop.states([job]), queues.paused()) == (["failed"], {})


def test_a_job_that_is_gone_is_not_found_and_its_open_page_says_so(operator):
    whole, refresh = (operator.get(f"/jobs/{uuid4()}", headers={"HX-Request": flag}) for flag in ("", "true"))
    assert (whole.status_code, refresh.status_code) == (404, 200)
    assert "may have been pruned" in refresh.text
