"""The explorer in a project with its own admin site, prefix, time zone and settings."""

import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from django.contrib.admin import AdminSite
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.urls import include, path

from jobs.admin import _add_entries, matches, register, sites
from jobs.models import ApiKey, Job
from tests.explorer import shop
from tests.support.site import ROOT


class BackOffice(AdminSite):
    site_header = "Back office"
    site_url = None

    def has_permission(self, request):
        return super().has_permission(request) and request.user.email == "ops@example.com"


back_office = BackOffice(name="office")
register(back_office)
# As if it had existed when the admin discovered the app.
customers = AdminSite(name="customers")
customers.register(User)
_add_entries(customers)
urlpatterns = [
    path("office/", back_office.urls),
    path("customers/", customers.urls),
    path("ops/", include("jobs.urls")),
]
pytestmark = pytest.mark.urls(__name__)


@pytest.fixture
def insider(operator):
    User.objects.update(email="ops@example.com")
    return operator


def test_it_uses_the_login_and_the_frame_of_the_mounted_site(operator):
    assert operator.get("/ops/jobs").url == "/office/login/?next=/ops/jobs"
    User.objects.update(email="ops@example.com")
    assert "Back office" in operator.get("/office/jobs/job/", follow=True).text


def test_a_second_site_shows_our_entries_only_if_it_is_chosen_or_serves_the_explorer(
    admin_client, monkeypatch
):
    def shown():
        statuses = [
            admin_client.get(f"/customers/jobs/{name}").status_code for name in ("apikey/", "job/", "")
        ]
        return "/customers/jobs/" in admin_client.get("/customers/").text, statuses

    assert shown() == (False, [404, 404, 404])
    monkeypatch.setattr(sites, "chosen", [back_office, customers])
    assert shown() == (True, [200, 302, 200])
    monkeypatch.setattr(sites, "chosen", [])
    assert sites.serving() is customers
    assert shown() == (True, [200, 302, 200])


def test_a_hidden_entry_does_not_stop_a_second_site_from_deleting_a_user(operator):
    leaver = User.objects.create_user("leaver")
    ApiKey(user=leaver).issue()
    User.objects.get(username="operator").user_permissions.add(Permission.objects.get(codename="delete_user"))
    operator.post(f"/customers/auth/user/{leaver.pk}/delete/", {"post": "yes"})
    assert not ApiKey.objects.exists()


def test_every_address_keeps_the_prefix(insider):
    [job] = shop.failed(label="x")
    for page in ("", "/failures", "/queues", "/schedules", f"/{job.id}"):
        addresses = re.findall(
            r'(?:href|src|action|data-home)="(/[^"]*)', insider.get(f"/ops/jobs{page}").text
        )
        assert {address.split("/")[1] for address in addresses} == {"ops", "office", "static"}


def test_times_are_local_and_numbers_in_markup_are_not(insider, settings):
    settings.TIME_ZONE, settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR = "Asia/Tokyo", "de", True
    shop.charge.using(delay=60).enqueue_many([()] * 1000)
    Job.objects.update(created=datetime(2025, 3, 1, 20, 0, tzinfo=UTC))
    text = insider.get("/ops/jobs").text
    assert "2025-03-02 05:00:00 JST" in text
    assert 'data-total="1000"' in text


def test_atomic_requests_do_not_make_one_long_transaction(transactional_db, insider, monkeypatch):
    shop.failed()
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    in_transaction, act_on_ids = [], matches.act_on_ids

    def watched(*arguments):
        in_transaction.append(connection.in_atomic_block)
        return act_on_ids(*arguments)

    monkeypatch.setattr(matches, "act_on_ids", watched)
    confirmed = insider.get("/ops/jobs/matches/confirm?status=failed&action=retry").json()
    assert insider.post("/ops/jobs/matches/step", {"token": confirmed["token"]}).json()["done"] == 1
    assert in_transaction == [False]


@pytest.mark.once
def test_a_worker_that_loads_the_admin_loads_no_parser_or_rest_framework():
    script = "import django, sys; django.setup(); import jobs.admin.urls; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert "jobs.admin" in loaded.stdout.split()
    assert not {"luqum", "rest_framework"} & set(loaded.stdout.split())
