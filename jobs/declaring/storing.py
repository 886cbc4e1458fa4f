"""The way from declarations to the engine, which cannot be imported until Django is set up."""

from collections.abc import Collection, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING
from uuid import UUID

from django.apps import apps

from jobs.core.specs import JobSpec
from jobs.errors import JobsError

if TYPE_CHECKING:
    from jobs.models import Job


def enqueue(specs: Sequence[JobSpec]) -> "list[Job]":
    return _engine("enqueue").enqueue(specs)


def require_known(job_ids: Collection[UUID]) -> None:
    _engine("dependencies").require_known(job_ids)


def dependencies_of(job_id: UUID) -> "list[Job]":
    return _engine("dependencies").of(job_id)


def require_setup() -> None:
    if not apps.apps_ready:
        raise JobsError(
            "Django is not set up, so there is no database to enqueue in. Use `jobs-explorer shell` or "
            "`manage.py shell`, or set DJANGO_SETTINGS_MODULE and call django.setup() first."
        )


@cache
def _engine(module: str) -> ModuleType:
    require_setup()
    return import_module(f"jobs.engine.{module}")
