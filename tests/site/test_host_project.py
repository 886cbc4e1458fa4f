"""The built wheel in a project made by `startproject`, set up by the lines of docs/existing-project.md."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.site import ROOT, Site

pytestmark = pytest.mark.once

SETTINGS, URLS, TASKS = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/existing-project.md").read_text(), re.S
)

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
    "host/urls.py": """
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

stranger, caller, owner = Client(), Client(headers={"apikey": os.environ["KEY"]}), Client()
owner.force_login(Person.objects.get())
pages = ["", "/failures", "/queues", "/schedules", "/" + os.environ["JOB"]]
explorer = owner.get("/ops/jobs").text
assets = re.findall(r'<(?:script|link)[^>]* (?:src|href)="([^"?]+)', explorer)
print(json.dumps({
    "own_api": stranger.get("/ping").text,
    "no_key": stranger.get("/ops/api/dashboard").status_code,
    "login": stranger.get("/ops/jobs").url,
    "job": caller.get("/ops/api/jobs/" + os.environ["JOB"]).json()["job"],
    "search": caller.post("/ops/api/pipelines/jobs/search", {"query": {"query": "queue:mailers"}},
                          content_type="application/json").json()["count"],
    "index": owner.get("/office/").text,
    "explorer": explorer,
    "pages": [owner.get("/ops/jobs" + page).status_code for page in pages],
    "assets": {url: bool(finders.find(url[8:])) if url.startswith("/static/")
               else owner.get(url).status_code == 200 for url in assets},
}))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder that holds the wheel's contents."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    return folder / "installed"


def append(path, text):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def test_the_wheel_carries_the_whole_site(installed, tmp_path):
    script = "from django.template.loader import get_template as find; print(find('404.html').origin)"
    with Site(tmp_path, PYTHONPATH=installed) as site:
        site.program = (sys.executable, "-m", "jobs.site")
        assert site.run("shell", "-v0", "-c", script).stdout.startswith(str(installed))
    packages = {path.name for path in installed.iterdir() if not path.name.endswith(".dist-info")}
    assert packages == {"jobs", "jobs_lucene"}


def test_a_host_adds_the_app_the_urls_and_the_worker_class_and_nothing_else(installed, tmp_path, redis_url):
    subprocess.run([sys.executable, "-m", "django", "startproject", "host", tmp_path], check=True)
    for name, text in OWN_FILES.items():
        append(tmp_path / name, text)
    append(tmp_path / "host/settings.py", OWN_SETTINGS + SETTINGS)
    append(tmp_path / "host/urls.py", URLS)
    append(tmp_path / "shop/tasks.py", TASKS)

    with Site(tmp_path, PYTHONPATH=installed, HOST_REDIS=redis_url) as host:
        host.program = (sys.executable, "manage.py")
        host.run("makemigrations", "shop")
        assert host.run("migrate").stderr == ""  # no check has anything to say
        source, job_id = host.run("shell", "-v0", "-c", ENQUEUE).stdout.split()
        host.run("rqworker", "default", "mailers", "--burst")
        key = host.run("apikey", "owner@example.com").stdout.strip()
        seen = json.loads(host.run("shell", "-v0", "-c", VISIT, KEY=key, JOB=job_id).stdout)

    assert source.startswith(str(installed))
    assert (tmp_path / "made-by-rq").is_dir()
    assert (seen["job"]["state"], seen["job"]["result"]) == ("succeeded", "Sent receipt 42")
    assert seen["job"]["created"].endswith("Z")
    assert (seen["own_api"], seen["no_key"], seen["search"]) == ("pong", 401, 1)
    assert seen["login"].startswith("/office/login/")
    assert "/office/jobs/job/" in seen["index"]
    assert "Back office" in seen["explorer"]
    assert job_id in seen["explorer"]
    assert set(seen["pages"]) == {200}
    assert set(seen["assets"].values()) == {True}, seen["assets"]
