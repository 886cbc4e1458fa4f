"""A backend for `django.tasks` (Django 6) and its backport `django_tasks` (Django 5.2).

Each task is registered as a job under its dotted path, so workers and the explorer treat it as any other.
"""

import functools
import json
import logging
import re
import socket
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import django
from asgiref.sync import iscoroutinefunction, sync_to_async
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from jobs import current
from jobs.core import values
from jobs.core.states import RUNNING, SUCCEEDED, UNFINISHED
from jobs.declaring.handler import Handler
from jobs.declaring.registry import registry
from jobs.declaring.signatures import POSITIONAL, accepted_by
from jobs.errors import InvalidInput, RetryLater

logger = logging.getLogger("jobs.worker")
_PACKAGE = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
tasks: Any = import_module(f"{_PACKAGE}.base")
signals: Any = import_module(f"{_PACKAGE}.signals")
exceptions: Any = import_module(f"{_PACKAGE}.exceptions")
BaseTaskBackend: Any = import_module(f"{_PACKAGE}.backends.base").BaseTaskBackend
InvalidTask = exceptions.InvalidTask if django.VERSION >= (6, 0) else exceptions.InvalidTaskError
Status = tasks.TaskResultStatus

# Code written for Django's API does not expect to be retried, so there is one attempt unless asked.
OPTIONS = {"MAX_ATTEMPTS": 1, "BACKOFF": 5, "TIMEOUT": None, "SLOTS": None, "ISOLATED": False}
_declared: dict[str, Any] = {}


class JobsBackend(BaseTaskBackend):
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - OPTIONS.keys():
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}] has the option {min(unknown)}; use {', '.join(OPTIONS)}."
            )

    def validate_task(self, task: Any) -> None:
        """Django calls this whenever a Task is made, which is how tasks come to be registered."""
        super().validate_task(task)
        try:
            values.queue_name("queue_name", task.queue_name)
            if task.module_path not in _declared:
                self._register(task)
        except InvalidInput as error:
            raise InvalidTask(str(error)) from None

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        result = self._result(task, "", Status.READY, args, kwargs)
        handler = registry.handlers[task.module_path]
        sender = handler.using(queue=task.queue_name, priority=int(task.priority), run_at=task.run_after)
        job = sender.enqueue(*_as_json(result.args), **_as_json(result.kwargs))
        _set(result, id=str(job.id), enqueued_at=job.created)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        from jobs.stats.attempts import attempts_of

        job = None
        with suppress(InvalidInput):
            job = apps.get_model("jobs.Job").objects.live().filter(id=values.job_id(result_id)).first()
        if job is None or (task := find_task(job.handler)) is None:
            raise exceptions.TaskResultDoesNotExist(result_id)
        statuses = dict.fromkeys(UNFINISHED, Status.READY) | {
            RUNNING: Status.RUNNING,
            SUCCEEDED: Status.SUCCESSFUL,
        }
        task = task.using(priority=job.priority, backend=self.alias)
        if not self.queues or job.queue in self.queues:
            task = task.using(queue_name=job.queue)
        if job.preferred_start_time != job.created:
            task = task.using(run_after=job.preferred_start_time)
        result = self._result(task, str(job.id), statuses.get(job.state, Status.FAILED), job.args, job.kwargs)
        attempts = attempts_of(job.id)[::-1]
        result.worker_ids.extend(attempt.worker or "" for attempt in attempts)
        result.errors.extend(_task_error(attempt) for attempt in attempts if attempt.error)
        return _set(
            result,
            enqueued_at=job.created,
            started_at=job.started,
            finished_at=job.finished,
            last_attempted_at=attempts[-1].started if attempts else None,
            _return_value=job.json_result,
        )

    def _result(self, task: Any, result_id: str, status: Any, args: Any, kwargs: Any) -> Any:
        times = dict.fromkeys(("enqueued_at", "started_at", "finished_at", "last_attempted_at"))
        arguments = {"args": args or [], "kwargs": kwargs or {}}
        return tasks.TaskResult(
            task=task,
            id=result_id,
            status=status,
            backend=self.alias,
            errors=[],
            worker_ids=[],
            **arguments,
            **times,
        )

    def _register(self, task: Any) -> None:
        def run(*args: Any, **kwargs: Any) -> Any:
            result, context = self._start(task, args, kwargs)
            try:
                returned = _as_json(task.call(*context, *args, **kwargs))
            except BaseException as error:
                self._finish(result, error=error)
                raise
            self._finish(result, returned)
            return returned

        async def arun(*args: Any, **kwargs: Any) -> Any:
            result, context = await sync_to_async(self._start)(task, args, kwargs)
            try:
                returned = _as_json(await task.acall(*context, *args, **kwargs))
            except BaseException as error:
                await sync_to_async(self._finish)(result, error=error)
                raise
            await sync_to_async(self._finish)(result, returned)
            return returned

        function = functools.wraps(task.func)(arun if iscoroutinefunction(task.func) else run)
        options: dict[str, Any] = {name.lower(): value for name, value in (OPTIONS | self.options).items()}
        handler = Handler(function, name=task.module_path, **options).using(queue=task.queue_name)
        accepted = accepted_by(task.func)
        parameters = list(accepted.signature.parameters.values())
        if task.takes_context and parameters[0].kind in POSITIONAL:
            accepted = accepted._replace(signature=accepted.signature.replace(parameters=parameters[1:]))
        handler.parameters.accepted = accepted
        registry.handlers[task.module_path] = handler
        _declared[task.module_path] = task

    def _start(self, task: Any, args: Any, kwargs: Any) -> tuple[Any, list[Any]]:
        """The task's result so far, and the context to pass it if it takes one."""
        attempt, now = current(), datetime.now(UTC)
        if attempt.attempt > 1 or task.takes_context:
            result = self.get_result(str(attempt.id))
        else:  # All that the signals need is known without a query. A version 7 id begins with its time.
            result = self._result(task, str(attempt.id), Status.RUNNING, args, kwargs)
            result.worker_ids.append(socket.gethostname())
            _set(result, enqueued_at=datetime.fromtimestamp((attempt.id.int >> 80) / 1000, UTC))
            _set(result, started_at=now, last_attempted_at=now)
        signals.task_started.send(type(self), task_result=result)
        return result, [tasks.TaskContext(task_result=result)] if task.takes_context else []

    def _finish(self, result: Any, returned: Any = None, error: BaseException | None = None) -> None:
        if isinstance(error, RetryLater):
            return
        if error is not None:
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            text = "".join(traceback.format_exception(error))
            result.errors.append(tasks.TaskError(exception_class_path=path, traceback=text))
        status = Status.SUCCESSFUL if error is None else Status.FAILED
        _set(result, status=status, finished_at=datetime.now(UTC), _return_value=returned)
        signals.task_finished.send_robust(type(self), task_result=result)


def _as_json(value: Any) -> Any:
    """As Django's database backends store it: a dict's keys become text."""
    return json.loads(json.dumps(tasks.normalize_json(value)))


def find_task(name: str) -> Any:
    """The task with this dotted path. Django lets tasks live in any module, so it is imported if need be."""
    if name not in _declared and "." in name:
        try:
            if _is_defined_in_source(name):
                import_string(name)
        except (Exception, SystemExit) as error:  # Its jobs wait, in view; they must not stop the worker.
            logger.warning("%r is not registered, and importing it failed: %r", name, error)
    return _declared.get(name)


def _is_defined_in_source(name: str) -> bool:
    """An imported file chooses a job's name, and importing some modules runs a program."""
    module, _, function = name.rpartition(".")
    if "__main__" in module.split(".") or module.partition(".")[0] in sys.stdlib_module_names:
        return False
    loader = getattr(find_spec(module), "loader", None)
    if loader is None:
        raise ModuleNotFoundError(f"No module named {module!r}")
    source = loader.get_source(module)
    # Some projects are deployed as bytecode alone.
    return source is None or re.search(rf"\bdef\s+{re.escape(function)}\b", source) is not None


def _task_error(attempt: Any) -> Any:
    # Python ends a traceback with the exception's full name, unless it is built in.
    name = re.escape(attempt.error.partition(":")[0])
    found = re.findall(rf"^((?:[\w<>]+\.)*){name}(?::|$)", attempt.traceback or "", re.MULTILINE)
    path = f"{found[-1] or 'builtins.'}{attempt.error.partition(':')[0]}" if found else "builtins.Exception"
    return tasks.TaskError(exception_class_path=path, traceback=attempt.traceback or attempt.error)


def _set(result: Any, **fields: Any) -> Any:
    """A TaskResult is frozen, and this is how Django's own backends fill it in."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)
    return result


registry.finders.append(find_task)
