"""A project whose own package is `config`, with NetBox's pins and strong opinions, set up as the docs say."""

import json

import pytest

from tests.hosts.installing import SETTINGS, TASKS, URLS, Host, environment
from tests.support.servers import free_port

pytestmark = pytest.mark.once

PINS = ("rq==2.10.0", "django-rq==4.1.1", "gunicorn==26.0.0", "django-htmx==1.27.0")
OWN_SETTINGS = """
INSTALLED_APPS += ["shop", "rest_framework"]
AUTH_USER_MODEL = "shop.Person"
ALLOWED_HOSTS = ["testserver"]
TIME_ZONE = "Asia/Tokyo"
DATABASES["default"]["ATOMIC_REQUESTS"] = True
RQ_QUEUES = {name: {"URL": __import__("os").environ["HOST_REDIS"]} for name in ("default", "mailers")}
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.StaticHTMLRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FormParser"],
    "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
    "DEFAULT_THROTTLE_RATES": {"user": "1/day"},
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
}
"""
OWN_FILES = {
    "shop/__init__.py": "",
    "shop/models.py": """
import uuid
from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models

class Person(AbstractBaseUser, PermissionsMixin):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=False)
    objects = BaseUserManager()
    USERNAME_FIELD = "email"
""",
    "shop/admin.py": """
from django.contrib.admin import AdminSite

office = AdminSite(name="office")
office.site_header = "Back office"
""",
    "config/urls.py": """
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.response import Response
from shop.admin import office

urlpatterns = [path("office/", office.urls), path("ping", api_view()(lambda request: Response("pong")))]
""",
}
ENQUEUE = """
import django_rq, jobs, os
from shop.models import Person
from shop.tasks import send_receipt

Person.objects.create(email="owner@example.com", is_staff=True, is_superuser=True)
django_rq.enqueue(os.mkdir, "made-by-rq")
print(jobs.__file__, send_receipt.enqueue(42).id)
"""
VISIT = """
import json, os, re
from django.contrib.staticfiles import finders
from django.test import Client
from shop.models import Person

anonymous, caller, owner = Client(), Client(headers={"apikey": os.environ["KEY"]}), Client()
owner.force_login(Person.objects.get())
pages = ["", "/failures", "/queues", "/schedules", "/" + os.environ["JOB"]]
explorer = owner.get("/ops/jobs?queue=mailers").text
assets = re.findall(r'<(?:script|link)[^>]* (?:src|href)="([^"?]+)', explorer)
print(json.dumps({
    "own_api": anonymous.get("/ping").text,
    "no_key": anonymous.get("/ops/api/dashboard").status_code,
    "login": anonymous.get("/ops/jobs").url,
    "job": caller.get("/ops/api/jobs/" + os.environ["JOB"]).json()["job"],
    "search": caller.post("/ops/api/pipelines/jobs/search", {"query": {"query": "queue:mailers"}},
                          content_type="application/json").json()["count"],
    "rq_jobs": caller.get("/ops/api/jobs?q=rq_job_id:*").json()["records"],
    "index": owner.get("/office/").text,
    "explorer": explorer,
    "pages": [owner.get("/ops/jobs" + page).status_code for page in pages],
    "assets": {url: bool(finders.find(url[8:])) if url.startswith("/static/")
               else owner.get(url).status_code == 200 for url in assets},
}))
"""


@pytest.fixture
def host(wheel, tmp_path, redis_url):
    with (
        environment("netbox-pins", wheel, *PINS) as programs,
        Host(tmp_path, programs, HOST_REDIS=redis_url) as host,
    ):
        host.call("django-admin", "startproject", "config", ".")
        for name, text in OWN_FILES.items():
            host.append(name, text)
        host.append("config/settings.py", OWN_SETTINGS + SETTINGS)
        host.append("config/urls.py", URLS)
        host.append("shop/tasks.py", TASKS)
        yield host


def test_django_admin_uses_the_hosts_settings(host):
    shown = host.call("django-admin", "diffsettings", "--pythonpath=.", "--settings=config.settings").stdout
    assert "TIME_ZONE = 'Asia/Tokyo'" in shown
    assert str(host.folder / "db.sqlite3") in shown
    # Without the project on the path, there are no such settings to be found.
    lost = host.call("django-admin", "migrate", check=False, DJANGO_SETTINGS_MODULE="config.settings")
    assert "No module named 'config'" in lost.stderr


def test_postgresql_without_any_driver_says_what_to_install(host):
    database = {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "PORT": free_port()}
    host.append("config/settings.py", f"DATABASES['default'] = {database}")
    assert "django-jobs-explorer[postgres]" in host.run("migrate", check=False).stderr


def test_a_host_adds_the_app_the_urls_and_the_rq_setting_and_nothing_else(host):
    host.run("makemigrations", "shop")
    assert host.run("migrate").stderr == ""  # no check has anything to say
    source, job_id = host.shell(ENQUEUE).stdout.split()
    host.run("rqworker", "default", "mailers", "--burst")
    key = host.run("apikey", "owner@example.com").stdout.strip()
    seen = json.loads(host.shell(VISIT, KEY=key, JOB=job_id).stdout)

    assert source.startswith(str(host.programs.parent))
    assert (host.folder / "made-by-rq").is_dir()
    assert (seen["job"]["state"], seen["job"]["result"]) == ("succeeded", "Sent receipt 42")
    assert [(job["handler"], job["state"]) for job in seen["rq_jobs"]] == [("posix.mkdir", "succeeded")]
    assert seen["job"]["created"].endswith("Z")
    assert (seen["own_api"], seen["no_key"], seen["search"]) == ("pong", 401, 1)
    assert seen["login"].startswith("/office/login/")
    assert "/office/jobs/job/" in seen["index"]
    assert "Back office" in seen["explorer"]
    assert job_id in seen["explorer"]
    assert set(seen["pages"]) == {200}
    assert set(seen["assets"].values()) == {True}, seen["assets"]
