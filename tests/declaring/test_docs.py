import re
from pathlib import Path

import django
import pytest
from django.utils import translation

from jobs import job
from jobs.models import Job
from jobs.testing import run_jobs

DOCS = Path(__file__).parents[2] / "docs"
pytestmark = pytest.mark.once


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.django_db
@pytest.mark.parametrize(
    "page", ["jobs.md", "flow-control.md", "workflows.md", "work-items.md", "../README.md"]
)
def test_the_examples_run(page):
    exec("\n".join(examples(page)), {"__name__": "example"})
    assert Job.objects.exists()


@pytest.mark.django_db
def test_the_example_middleware_carries_the_language(module, settings):
    module(examples("tracing.md")[1], "layers")
    settings.JOBS_MIDDLEWARE = ["layers.Language"]
    with translation.override("de"):
        made = job(name="yes")(lambda: translation.gettext("Yes")).enqueue()
    run_jobs(raise_errors=True)
    assert made.wait(0).result == "Ja"


def test_the_examples_for_djangos_task_api_run(site):
    settings, tasks, use = examples("django-tasks.md")
    (site.folder / "task_settings.py").write_text(f"from jobs.site.settings import *\n{settings}")
    backport = tasks.replace("django.tasks", "django_tasks")
    (site.folder / "greetings.py").write_text(tasks if django.VERSION >= (6, 0) else backport)
    site.env["DJANGO_SETTINGS_MODULE"] = "task_settings"
    site.run("shell", "-c", f"from greetings import greet\n{use}")
    site.run("jobs", "work", "--burst")
    assert Job.objects.get().result == "Hello, world"
