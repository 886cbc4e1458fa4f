"""The code in 0.1.0's documentation runs on this release."""

import re
from pkgutil import resolve_name

import django
import pytest
from django.core.checks import run_checks

pytestmark = pytest.mark.once

PAGES = ("../README", "jobs", "work-items", "export", "search", "monitoring", "explorer")
RUN_EACH = """
from django.contrib.admin import AdminSite
from django.db import transaction

for source in {sources!r}:
    with transaction.atomic():
        exec(source, {{"__name__": "example", "site": AdminSite(name="own")}})
        transaction.set_rollback(True)
"""


def examples(release, page):
    return re.findall(r"```python\n(.*?)```", (release / f"docs/{page}.md").read_text(), re.DOTALL)


def test_its_examples_run(release, site):
    sources = ["\n".join(examples(release, page)) for page in PAGES]
    assert all(sources)
    site.run("shell", "-c", RUN_EACH.format(sources=sources))


def test_its_examples_for_djangos_task_api_run(release, site):
    settings, tasks, use = examples(release, "django-tasks")
    (site.folder / "own_settings.py").write_text(f"from jobs.site.settings import *\n{settings}")
    backport = tasks.replace("django.tasks", "django_tasks")
    (site.folder / "greetings.py").write_text(tasks if django.VERSION >= (6, 0) else backport)
    site.env["DJANGO_SETTINGS_MODULE"] = "own_settings"
    job_id = site.run("shell", "-v0", "-c", f"from greetings import greet\n{use}print(result.id)").stdout
    site.run("jobs", "work", "--burst")
    assert "Hello, world" in site.run("jobs", "show", job_id.strip()).stdout


def test_its_rq_setting_passes_the_checks(release, settings):
    exec(examples(release, "existing-project")[0], own := {"INSTALLED_APPS": []})
    settings.RQ = own["RQ"]
    assert run_checks() == []


def test_the_dotted_paths_that_it_shows_can_be_imported(release):
    text = "".join(page.read_text() for page in (release / "docs").glob("*.md"))
    paths = set(re.findall(r'[`"](jobs(?:\.\w+){2,})[`"(]', text)) - {"jobs.example.com"}
    assert {"jobs.worker.rq.Worker", "jobs.admin.register"} <= paths
    for path in paths:
        resolve_name(path)
