"""The classes in JOBS_MIDDLEWARE, which add metadata at enqueue and wrap each attempt."""

import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.utils.module_loading import import_string

from jobs.core import values
from jobs.core.conf import setting
from jobs.errors import InvalidInput

if TYPE_CHECKING:
    from jobs.declaring.context import Context

logger = logging.getLogger("jobs.worker")
MAX_METADATA_BYTES = 16 * 1024
SENTRY = "jobs.middleware.sentry.SentryMiddleware"


def load() -> Sequence[Any]:
    """An instance of each class, outermost first. Sentry's is added if the project has imported Sentry."""
    return _instances("sentry_sdk" in sys.modules)


def metadata() -> dict[str, Any]:
    """What the middleware wants stored with a job that is being enqueued."""
    added: dict[str, Any] = {}
    for each in load():
        if hasattr(each, "enqueue"):
            each.enqueue(added)
    if not added:
        return added
    if (size := len(values.json_text("metadata", added).encode())) > MAX_METADATA_BYTES:
        raise InvalidInput(
            f"The metadata from JOBS_MIDDLEWARE takes {size:,} bytes as JSON; the limit is 16 kB."
        )
    if reserved := [key for key in added if key.startswith("jobs.")]:
        raise InvalidInput(
            f"The metadata key {reserved[0]!r} is reserved, as is any that starts with 'jobs.'."
        )
    return values.json_copy("metadata", added)


def enter(layers: Sequence[Any], current: "Context", stack: ExitStack) -> None:
    for each in layers:
        if hasattr(each, "run"):
            stack.enter_context(each.run(current))


def flush() -> None:
    """Let each middleware send what it has buffered, before a process exits."""
    for each in load():
        try:
            if hasattr(each, "flush"):
                each.flush()
        except Exception:
            logger.warning("%s could not flush", type(each).__name__, exc_info=True)


@cache
def _instances(has_sentry: bool) -> Sequence[Any]:
    listed = setting("JOBS_MIDDLEWARE")
    paths = (
        [path.strip() for path in listed.split(",") if path.strip()] if isinstance(listed, str) else listed
    )
    instances = [_instance(path) for path in paths]
    if has_sentry and not any(isinstance(each, import_string(SENTRY)) for each in instances):
        instances.insert(0, _instance(SENTRY))
    return instances


def _instance(path: Any) -> Any:
    if not isinstance(path, str):
        raise ImproperlyConfigured(f"JOBS_MIDDLEWARE takes dotted paths, not {values.shown(path)}.")
    try:
        instance = import_string(path)()
    except (ImportError, TypeError) as error:
        raise ImproperlyConfigured(
            f"JOBS_MIDDLEWARE names {path!r}, which cannot be used: {error}"
        ) from error
    if not hasattr(instance, "enqueue") and not hasattr(instance, "run"):
        raise ImproperlyConfigured(f"JOBS_MIDDLEWARE names {path!r}, which has neither enqueue() nor run().")
    return instance


def _forget(setting: str, **details: Any) -> None:
    if setting == "JOBS_MIDDLEWARE":
        _instances.cache_clear()


setting_changed.connect(_forget)
