"""Whose key a secret is, and what they may do.

Loading a user and their permissions takes longer than a search does. So each request runs one prepared
statement for all that the answer depends on, and reuses the last answer while that stays the same.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, lru_cache
from time import monotonic
from typing import Any

from django.contrib import auth
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import PermissionsMixin
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from jobs.db import sql
from jobs.db.statements import PARAMETER, compiled
from jobs.models import ApiKey

LAST_USED_PRECISION = timedelta(minutes=1)


def key_of(secret: str) -> ApiKey | None:
    """The key, with its user, unless it is unknown or revoked or the user is inactive."""
    digest = ApiKey.digest_of(secret)
    if not _permissions_are_stock():
        return _load(digest)
    if facts := frozenset(sql.run(_facts(connection.vendor), [digest, digest], prepare=True)):
        return _reused(digest, facts, monotonic() // LAST_USED_PRECISION.total_seconds())
    return None


@lru_cache(maxsize=256)
def _reused(digest: str, facts: object, minute: float) -> ApiKey | None:
    return _load(digest)  # Django keeps a user's permissions on the instance.


def _load(digest: str) -> ApiKey | None:
    key = ApiKey.objects.select_related("user").filter(digest=digest, revoked=None).first()
    if key is None or not key.user.is_active:
        return None
    now = timezone.now()
    if key.last_used is None or now - key.last_used >= LAST_USED_PRECISION:
        with suppress(DatabaseError), _without_waiting():  # A busy or read-only database can still be read.
            ApiKey.objects.filter(id=key.id).update(last_used=now)
    return key


@cache
def _facts(vendor: str) -> str:
    user_model: Any = auth.get_user_model()
    wanted = (user_model.USERNAME_FIELD, "is_active", "is_superuser")
    columns = [f"user__{field.name}" for field in user_model._meta.concrete_fields if field.name in wanted]
    key = ApiKey.objects.filter(digest=PARAMETER, revoked=None)
    own, of_groups = (
        key.values_list("user_id", *columns, granted)
        for granted in ("user__user_permissions", "user__groups__permissions")
    )
    return compiled(own.union(of_groups, all=True))


def _permissions_are_stock() -> bool:
    """Whether they follow from Django's own tables alone. A project's backend may ask anything."""
    user_model: Any = auth.get_user_model()
    deciding = (type(backend) for backend in auth.get_backends() if hasattr(backend, "has_perm"))
    return (
        getattr(user_model, "has_perm", None) is PermissionsMixin.has_perm
        and not isinstance(user_model.is_active, property)
        and all(backend is ModelBackend for backend in deciding)
    )


@contextmanager
def _without_waiting() -> Iterator[None]:
    if sql.on_postgres():
        with transaction.atomic():
            sql.run("SET LOCAL lock_timeout = '10ms'")
            yield
        return
    [(patience,)] = sql.run("PRAGMA busy_timeout")
    sql.run("PRAGMA busy_timeout = 10")
    try:
        yield
    finally:
        sql.run(f"PRAGMA busy_timeout = {patience}")
