"""Code written for Django's task API, run by real workers in a project that changed one setting."""

import django

from jobs.declaring.registry import registry

PACKAGE = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
SETTINGS = """
from jobs.site.settings import *
TASKS = {"default": {"BACKEND": "jobs.backend.JobsBackend", "QUEUES": []}}
"""
# No tasks.py and no JOBS_MODULES names this module: the worker has to find it.
TASKS = f"""
from {PACKAGE} import task
from {PACKAGE}.signals import task_enqueued, task_finished, task_started

class Declined(Exception):
    pass

def note(signal, task_result, **_):
    name = {{task_enqueued: "enqueued", task_started: "started", task_finished: "finished"}}[signal]
    with open("signals.txt", "a") as file:
        print(task_result.id, name, task_result.status, file=file)

for signal in (task_enqueued, task_started, task_finished):
    signal.connect(note)

@task(queue_name="sums")
def add(a, b):
    return (a + b,)

@task
async def later():
    return "async"

@task(takes_context=True)
def about(context, word):
    return [word, context.attempt, context.task_result.id]

@task(takes_context=True, queue_name="low-priority")
def sign_in(context, scores, password):
    return {{2: scores, None: context.attempt}}

@task
def charge():
    raise Declined("no\\nfunds")
"""
SCRIPT = f"""
import subprocess, sys
from datetime import timedelta
import pytest
from django.utils import timezone
from {PACKAGE}.exceptions import TaskResultDoesNotExist
from jobs.models import Job
import billing

added = billing.add.using(priority=7).enqueue(1, b=2)
others = [billing.later.enqueue(), billing.about.enqueue("hi"), billing.charge.enqueue()]
keyed = billing.sign_in.enqueue({{1: "a", 2.5: b"b"}}, "hunter2")
deferred = billing.add.using(run_after=timezone.now() + timedelta(hours=1)).enqueue(0, 0)
assert added.status == "READY" and added.enqueued_at
subprocess.run([sys.executable, sys.argv[0], "jobs", "work", "--burst", "--processes", "2"], check=True)
for result in (added, deferred, keyed, *others):
    result.refresh()
later, about, charged = others

assert (added.status, added.return_value, added.attempts) == ("SUCCESSFUL", [3], 1)
assert added.enqueued_at <= added.started_at <= added.finished_at
assert (later.return_value, about.return_value) == ("async", ["hi", 1, about.id])
assert (charged.status, charged.attempts) == ("FAILED", 1)
assert charged.errors[0].exception_class is billing.Declined
assert deferred.status == "READY" and billing.add.get_result(deferred.id).task.run_after
assert keyed.return_value == {{"2": {{"1": "a", "2.5": "b"}}, "null": 1}}
assert Job.objects.get(id=keyed.id).secret_args == [1]
job = Job.objects.get(id=added.id)
assert (job.handler, job.queue, job.priority, job.state) == ("billing.add", "sums", 7, "succeeded")
heard = [line.split()[1:] for line in open("signals.txt") if line.startswith(charged.id)]
assert heard == [["enqueued", "READY"], ["started", "RUNNING"], ["finished", "FAILED"]]
with pytest.raises(TaskResultDoesNotExist):
    billing.add.get_result("17")
with pytest.raises(Exception, match="printable"):
    billing.add.using(queue_name="two\\nlines")
with pytest.raises(TypeError):
    billing.add.enqueue(object(), 1)
print("checked", Job.objects.count())
"""


def test_tasks_run_with_results_context_priority_and_signals(site):
    (site.folder / "task_settings.py").write_text(SETTINGS)
    (site.folder / "billing.py").write_text(TASKS)
    result = site.run("shell", "-v", "0", "-c", SCRIPT, DJANGO_SETTINGS_MODULE="task_settings")
    assert result.stdout == "checked 6\n"


def test_a_stored_name_cannot_make_a_worker_run_a_script(tmp_path, monkeypatch, capsys):
    (tmp_path / "deploy").mkdir()
    for script in ("deploy/__main__.py", "wipe.py"):
        (tmp_path / script).write_text("print('it ran')\ndef main(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "finders", [])
    from jobs.backend import find_task

    assert [find_task(name) for name in ("deploy.__main__.main", "wipe.x", "this.s")] == [None] * 3
    assert capsys.readouterr().out == ""
