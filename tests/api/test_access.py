import io
import re
from uuid import uuid4

import pytest
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import Group, Permission, User
from django.core.management import CommandError, call_command
from django.core.management.sql import emit_post_migrate_signal
from django.test import Client

from jobs.api.callers import key_of
from jobs.api.routes import ROUTES
from jobs.models import ApiKey, Job
from tests.support.sample_jobs import job_in

CODENAMES = ("view_job", "view_payload", "enqueue_job", "operate_job", "remove_job")
OPERATING = ("promote", "retry", "move-to-wait", "requeue", "fail", "discard", "disable", "enable")
# Written out, so that a route cannot change its permission, or arrive without one, unnoticed.
NEEDS = [
    ("POST", "pipelines/jobs/search", {}, "view_job"),
    ("POST", "pipelines/jobs/facets", {}, "view_job"),
    ("POST", "jobs/{job_id}/reschedule", {"priority": 1}, "operate_job"),
    ("POST", "pipelines/work-items/search", {}, "view_job"),
    *(
        ("GET", path, b"", "view_job")
        for path in ("jobs", "work-items", "jobs/{job_id}", "dashboard", "metrics", "handlers/summary")
    ),
    *(("GET", path, b"", "view_job") for path in ("queues/summary", "queues/{queue}/jobs/list")),
    ("POST", "jobs", {"handler": "echo"}, "enqueue_job"),
    *(("POST", f"jobs/{{job_id}}/{action}", b"", "operate_job") for action in OPERATING),
    *(("POST", f"jobs/{{job_id}}/{action}", b"", "remove_job") for action in ("cancel", "delete")),
    ("DELETE", "jobs/{job_id}", b"", "remove_job"),
    *(("POST", f"queues/{{queue}}/{action}", b"", "operate_job") for action in ("pause", "resume")),
    *(
        ("POST", f"queues/{{queue}}/{path}", {"all": True}, "operate_job")
        for path in ("dlq/retry", "retry-completed")
    ),
    *(("POST", "jobs/bulk", {"action": action, "ids": []}, "operate_job") for action in OPERATING),
    *(("POST", "jobs/bulk", {"action": action, "ids": []}, "remove_job") for action in ("cancel", "delete")),
]


def test_each_route_needs_its_own_permission_and_no_other(api_with):
    routes = {
        (method.upper(), path)
        for group in ROUTES.values()
        for path, view in group.items()
        for method in view().operations()
    }
    assert routes == {need[:2] for need in NEEDS} | {("GET", "health")}
    callers = {codename: api_with(codename) for codename in (*CODENAMES, "nothing")}
    for method, path, body, needed in NEEDS:
        path = path.format(job_id=uuid4(), queue="default")
        for codename, caller in callers.items():
            status = caller.send(method, path, body).status_code
            assert status in ((200, 201, 404) if codename == needed else (403,)), (method, path, codename)
        for key in ("", "jobs_wrong"):
            response = callers[needed].send(method, path, body, HTTP_APIKEY=key)
            assert (response.status_code, response.json()["ok"]) == (401, False)


def test_acting_on_a_query_also_needs_the_right_to_search(api_with):
    body = {"action": "cancel", "query": "label:x", "dry_run": True}
    for held, status in ((["remove_job"], 403), (["view_job"], 403), (["remove_job", "view_job"], 200)):
        assert api_with(*held).send("POST", "jobs/bulk", body).status_code == status


def test_payloads_are_shown_only_with_their_permission(api_with, sample):
    failed, done = job_in("failed", sample), sample.echo.enqueue("hunter2", token="hunter2")
    job_in("succeeded", sample, queue="default")
    paths = ["jobs", "work-items", "queues/default/jobs/list", f"jobs/{failed.id}", f"jobs/{done.id}"]
    viewer, trusted = api_with("view_job"), api_with("view_job", "view_payload")
    for path in paths:
        assert not re.search('hunter2|Traceback|"(args|kwargs|result|logs)"', viewer.send("GET", path).text)

    job = trusted.get(f"jobs/{done.id}")["job"]
    assert (job["args"], job["kwargs"]) == (["hunter2"], {"token": "hunter2"})
    assert job["result"] == {"args": ["hunter2"], "kwargs": {"token": "hunter2"}}
    [attempt] = trusted.get(f"jobs/{failed.id}")["job"]["attempt_history"]
    assert "about to use hunter2" in attempt["logs"] and "Traceback" in attempt["traceback"]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda user, group: ApiKey.objects.get().revoke(), 401),
        (lambda user, group: User.objects.update(is_active=False), 401),
        (lambda user, group: user.delete(), 401),
        (lambda user, group: user.groups.clear(), 403),
        (lambda user, group: group.permissions.clear(), 403),
    ],
)
def test_taking_access_away_holds_from_the_next_request(api_with, change, status):
    caller, group = api_with(), Group.objects.create(name="watchers")
    caller.error(403, "GET", "dashboard")
    group.permissions.add(Permission.objects.get(codename="view_job"))
    caller.user.groups.add(group)
    caller.get("dashboard")
    change(caller.user, group)
    caller.error(status, "GET", "dashboard")


class Moody(ModelBackend):
    willing = True

    def has_perm(self, user_obj, perm, obj=None):
        return self.willing


def test_a_projects_own_backend_is_asked_every_time(api_with, settings, monkeypatch):
    settings.AUTHENTICATION_BACKENDS = [f"{__name__}.Moody"]
    caller = api_with()
    caller.get("dashboard")
    monkeypatch.setattr(Moody, "willing", False)
    caller.error(403, "GET", "dashboard")


def test_a_known_key_costs_one_query(api_with, django_assert_max_num_queries):
    caller = api_with("view_job")
    counts = []
    for _ in range(3):  # One of them may fall on the minute at which the key is read afresh.
        with django_assert_max_num_queries(20) as queries:
            caller.error(400, "GET", "jobs/nonsense")
        counts.append(len(queries))
    assert min(counts) == 1
    assert ApiKey.objects.get().last_used is not None


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded"])
def test_a_session_needs_the_csrf_token_to_post(api, content_type):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(api.user)
    assert browser.get("/api/dashboard").status_code == 200
    refused = browser.post("/api/jobs", '{"handler": "echo"}', content_type)
    assert refused.status_code == 403 and "CSRF" in refused.json()["error"] and not Job.objects.exists()
    token = re.search('data-csrf="(.+?)"', browser.get("/api/docs").text)[1]
    accepted = browser.post("/api/jobs", '{"handler": "echo"}', content_type, headers={"X-CSRFToken": token})
    assert accepted.status_code == 201


def test_a_login_loses_the_api_with_the_admin(api, client):
    client.force_login(api.user)
    assert client.get("/api/dashboard").status_code == 200
    User.objects.update(is_staff=False)
    refused = client.get("/api/dashboard")
    assert refused.status_code == 403 and "admin" in refused.json()["error"]
    api.get("dashboard")  # A key needs no access to the admin.


def test_requests_do_not_share_a_user(api_with):
    secret = api_with("view_job").key
    first = key_of(secret).user
    first.username, first.tenant = "changed", "a"
    first.get_all_permissions().add("jobs.remove_job")
    first._perm_cache.add("jobs.remove_job")
    second = key_of(secret).user
    assert second.username != "changed" and not hasattr(second, "tenant")
    assert second.get_all_permissions() == {"jobs.view_job"}


class ReadsFromReplica:
    def db_for_read(self, model, **hints):
        return "replica"  # There is none, so a read that follows the router fails.

    def db_for_write(self, model, **hints):
        return "default"


def test_keys_and_their_permissions_are_read_from_the_primary(api_with, sample, settings):
    caller, job = api_with("view_job", "view_payload"), job_in("failed", sample)
    settings.DATABASE_ROUTERS = [f"{__name__}.ReadsFromReplica"]
    for path in ("jobs", "work-items", f"jobs/{job.id}", "dashboard", "queues/summary", "metrics"):
        assert caller.send("GET", path).status_code == 200, path
    caller.error(403, "DELETE", f"jobs/{job.id}")


def test_the_ready_made_groups_keep_what_administrators_change(db):
    def codenames(name):
        return set(Group.objects.get(name=name).permissions.values_list("codename", flat=True))

    assert (codenames("Jobs viewer"), codenames("Jobs operator")) == ({"view_job"}, set(CODENAMES))
    Group.objects.get(name="Jobs operator").permissions.remove(Permission.objects.get(codename="remove_job"))
    emit_post_migrate_signal(0, False, "default")
    assert "remove_job" not in codenames("Jobs operator")


def test_the_command_prints_a_key_that_is_stored_only_as_a_hash(api, client, capsys):
    call_command("apikey", "root", "--name", "deploys", stdout=(printed := io.StringIO()))
    [secret] = printed.getvalue().splitlines()
    assert secret not in repr(list(ApiKey.objects.values()))
    assert client.get("/api/dashboard", headers={"Authorization": f"Bearer {secret}"}).status_code == 200

    call_command("apikey", "root", "--list")
    prefix, name, *_ = capsys.readouterr().out.splitlines()[-1].split("\t")
    assert name == "deploys"
    call_command("apikey", "root", "--revoke", prefix)
    assert client.get("/api/dashboard", headers={"apikey": secret}).status_code == 401
    api.get("dashboard")
    with pytest.raises(CommandError, match="No user is named 'nobody'"):
        call_command("apikey", "nobody")
    with pytest.raises(CommandError, match="no such key"):
        call_command("apikey", "root", "--revoke", "jobs_")


def test_the_admin_shows_a_new_key_once_and_revokes_it(api_with, admin_client, client):
    owner = api_with("view_job").user
    page = admin_client.post("/admin/jobs/apikey/add/", {"username": owner.username, "name": "ci"})
    [secret] = re.findall(r"jobs_\w{48}", page.text)
    assert secret not in str(page.cookies) and "no-store" in page["Cache-Control"]
    assert client.get("/api/dashboard", headers={"apikey": secret}).status_code == 200

    key = ApiKey.objects.get(name="ci", user=owner)
    for path in ("", f"{key.id}/change/"):
        page = admin_client.get(f"/admin/jobs/apikey/{path}")
        assert key.prefix in page.text and secret not in page.text
    admin_client.post("/admin/jobs/apikey/", {"action": "revoke", "_selected_action": [key.id]})
    assert client.get("/api/dashboard", headers={"apikey": secret}).status_code == 401
    assert "No user has this name" in admin_client.post("/admin/jobs/apikey/add/", {"username": "x"}).text


def test_staff_get_and_see_only_their_own_keys(api, api_with, client):
    staff = api_with("add_apikey", "change_apikey").user
    User.objects.filter(id=staff.id).update(is_staff=True)
    client.force_login(staff)
    client.post("/admin/jobs/apikey/add/", {"username": "root", "name": "mine"})
    assert ApiKey.objects.get(name="mine").user == staff
    assert api.key[:13] not in client.get("/admin/jobs/apikey/").text
