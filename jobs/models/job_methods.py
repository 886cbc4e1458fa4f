"""What a project's code can read from a job and do with it."""

import asyncio
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Self

from django.db import models
from django.db.models.query_utils import DeferredAttribute

from jobs.core import values
from jobs.core.states import DELETED, ENDED
from jobs.core.work import Progress
from jobs.errors import Refused
from jobs.models.fields import JSONTextField

# All that `save` writes to a stored job. The rest is the engine's, and may have changed since it was read.
DESCRIPTIVE = ("job_name", "label", "tags", "data_source", "organization_id", "pipeline_id", "step_id")
LIVE = ("state", "started", "attempts", "reported_progress")
SHORTEST_POLL, LONGEST_POLL = 0.005, 0.1


class LiveField:
    """A value that a query annotates. Where none did, reading it brings the whole job up to date."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, job: Any, owner: type) -> Any:
        if job is None:
            return self
        if job.reads_state_afresh and _is_in_a_coroutine():  # It cannot query, so it gets what was stored.
            return job.__dict__.get(self.name, job.__dict__.get(f"stored_{self.name}"))
        if job.reads_state_afresh or self.name not in job.__dict__:
            job.load_snapshot([name for name in DESCRIPTIVE if name in job.__dict__] + ["args", "kwargs"])
        return job.__dict__[self.name]

    def __set__(self, job: Any, value: Any) -> None:
        job.__dict__[self.name] = value


def _is_in_a_coroutine() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


class TypedResult(DeferredAttribute):
    def __get__(self, job: Any, owner: Any = None) -> Any:
        if job is None:
            return self
        from jobs.declaring import results

        stored = job.json_result
        if stored is None or job.__dict__.get("rq_job_id"):
            return stored
        # A result that holds a model instance is read once, like the rest of the snapshot.
        if (loaded := job.__dict__.get("_typed_result")) is None or loaded[0] is not stored:
            loaded = job.__dict__["_typed_result"] = stored, results.load(job.handler, stored)
        return loaded[1]

    def __set__(self, job: Any, value: Any) -> None:
        job.__dict__["result"] = value


class ResultField(JSONTextField):
    """Stored and serialized as plain JSON; read from a job, it has the type of its handler's annotation."""

    descriptor_class = TypedResult

    def pre_save(self, job: Any, add: bool) -> Any:
        return job.json_result

    def value_from_object(self, job: Any) -> Any:
        return job.json_result

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "jobs.models.fields.JSONTextField", args, kwargs


def _action(name: str) -> Any:
    def act(job: "JobMethods", actor: str = "python") -> None:
        from jobs.engine import operate

        operate.act(name, job.id, operate.Actor(actor, "python"))
        job.refresh_from_db()

    act.__name__, act.__doc__ = name, f"Apply the action {name}, or raise Refused. The history names `actor`."
    act.alters_data = True  # type: ignore[attr-defined]
    return act


class JobMethods(models.Model):
    id: Any
    # Whether `enqueue` returned a job that was there already.
    is_duplicate = False
    # True on the object that `enqueue` returns, until it is refreshed.
    reads_state_afresh = False

    state: Any = LiveField()
    started: Any = LiveField()
    attempts: Any = LiveField()
    reported_progress: Any = LiveField()

    class Meta:
        abstract = True

    def save(self, *, update_fields: Iterable[str] | None = None, **options: Any) -> None:
        """On a stored job, write only its name, label, tags and other descriptive text."""
        if self._state.adding:
            options["force_insert"] = True
            return super().save(**options)
        from jobs.engine import describing

        chosen = (
            [name for name in DESCRIPTIVE if name in self.__dict__]
            if update_fields is None
            else list(update_fields)
        )
        if refused := [name for name in chosen if name not in DESCRIPTIVE]:
            raise Refused(f"save() cannot change a job's {refused[0]}. Use its actions, such as cancel().")
        describing.describe(self.id, {name: getattr(self, name) for name in chosen})

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        """Remove the job whole. `erase` is the action that keeps its record."""
        return self._rows().filter(id=self.id).delete()

    promote = _action("promote")
    retry = _action("retry")
    move_to_wait = _action("move_to_wait")
    requeue = _action("requeue")
    fail = _action("fail")
    discard = _action("discard")
    cancel = _action("cancel")
    erase = _action("delete")
    disable = _action("disable")
    enable = _action("enable")

    @property
    def json_result(self) -> Any:
        if "result" not in self.__dict__:
            self.refresh_from_db(fields=["result"])
        return self.__dict__["result"]

    @property
    def progress(self) -> Progress | None:
        """What the handler last passed to `current().progress`."""
        reported = self.reported_progress
        return reported and Progress(**reported)

    def wait(self, timeout: float | timedelta | None = None) -> Self:
        """This job, refreshed, once it has ended in any way. Raises TimeoutError if it has not by then."""
        seconds = float("inf") if timeout is None else values.seconds("timeout", timeout)
        began = time.monotonic()
        stored = self._rows().filter(id=self.id).values_list("stored_state", flat=True)
        while stored.get() not in (*ENDED, DELETED):
            waited = time.monotonic() - began
            if waited >= seconds:
                raise TimeoutError(f"Job {self.id} has not ended after {seconds:g} s.")
            time.sleep(min(max(SHORTEST_POLL, waited / 10), LONGEST_POLL, seconds - waited))
        self.refresh_from_db()
        return self

    def refresh_from_db(
        self, using: str | None = None, fields: Any = None, from_queryset: Any = None
    ) -> None:
        """With `fields`, only those are read, as when Django loads a deferred one."""
        if fields is None:
            self.load_snapshot(rows=from_queryset)
            self.reads_state_afresh = False
        elif set(fields).isdisjoint(LIVE):
            self.__dict__.update(self._rows().values(*fields).get(id=self.id))
        else:
            self.refresh_from_db()

    def _rows(self) -> Any:
        return type(self)._default_manager

    def load_snapshot(self, leaving: Iterable[str] = (), rows: Any = None) -> None:
        rows = self._rows().all() if rows is None else rows
        latest = rows.defer(*leaving).get(id=self.id) if leaving else rows.get(id=self.id)
        self.__dict__.update({name: value for name, value in latest.__dict__.items() if name != "_state"})
        self._state.fields_cache = {}
        for cached in ("_prefetched_objects_cache", "_typed_result"):
            self.__dict__.pop(cached, None)
