"""A site made by `wagtail start`, which has its own `search` app. It comes with psycopg2."""

import json

import pytest

from tests.hosts.installing import TASKS, Host, environment
from tests.support.servers import free_port

pytestmark = pytest.mark.once

URLS = """
urlpatterns.insert(0, path("ops/", include("jobs.urls")))  # before Wagtail's catch-all
"""
VISIT = """
import json
from django.contrib.auth.models import User
from django.test import Client
from home.tasks import send_receipt

job = send_receipt.enqueue(42)
client = Client()
client.force_login(User.objects.create_superuser("owner"))
pages = ["/", "/search/?query=home", "/admin/", "/django-admin/", "/ops/jobs", f"/ops/jobs/{job.id}"]
print(json.dumps({page: client.get(page).status_code for page in pages}))
"""
ON_POSTGRESQL = """
from .dev import *
DATABASES["default"] = {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "PORT": %d}
"""


@pytest.fixture(scope="module")
def host(wheel, tmp_path_factory):
    with (
        environment("wagtail", wheel, "wagtail~=8.1.1", "psycopg2-binary") as programs,
        Host(tmp_path_factory.mktemp("wagtail"), programs) as host,
    ):
        host.call("wagtail", "start", "news", ".")
        host.append("news/settings/base.py", '\nINSTALLED_APPS += ["jobs"]\n')
        host.append("news/urls.py", URLS)
        host.append("home/tasks.py", TASKS)
        yield host


def test_the_site_and_its_search_work_beside_jobs(host):
    host.run("migrate", timeout=300)
    statuses = json.loads(host.shell(VISIT).stdout)
    assert set(statuses.values()) == {200}, statuses
    host.run("jobs", "work", "--burst")
    assert host.run("jobs", "search", "state:succeeded AND queue:mailers", "--count").stdout == "1\n"


def test_a_site_on_psycopg2_keeps_its_driver_and_is_told_what_to_install(host):
    assert "No module named 'psycopg'" in host.call("python", "-c", "import psycopg", check=False).stderr
    host.append("news/settings/postgresql.py", ON_POSTGRESQL % free_port())
    on_postgresql = {"check": False, "DJANGO_SETTINGS_MODULE": "news.settings.postgresql"}
    result = host.run("check", **on_postgresql)
    assert result.returncode == 1
    assert "jobs.E010" in result.stderr
    assert "django-jobs-explorer[postgres]" in result.stderr
