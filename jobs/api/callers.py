"""Whose key a secret is, and what they may do.

Loading a user and their permissions takes longer than a search does. So each request runs one prepared
statement for all that the answer depends on, and copies the last answer while that stays the same.
"""

from copy import copy, deepcopy
from datetime import timedelta
from functools import cache, lru_cache
from time import monotonic
from typing import Any

from django.contrib import auth
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import Permission, PermissionsMixin
from django.db import DEFAULT_DB_ALIAS
from django.utils import timezone

from jobs.db import optional_writes, sql
from jobs.db.statements import PARAMETER, compiled
from jobs.models import ApiKey

LAST_USED_PRECISION = timedelta(minutes=1)
# A row for each permission of the key's user: the user's id, name and flags, and last the permission's id.
Facts = frozenset[tuple[Any, ...]]


def key_of(secret: str) -> ApiKey | None:
    """The key, with its user, unless it is unknown or revoked or the user is inactive."""
    digest = ApiKey.digest_of(secret)
    if not _permissions_are_stock():
        return _load(digest)
    if not (facts := frozenset(sql.run(_facts_statement(), [digest, digest], prepare=True))):
        return None
    cached, permissions = _cached(digest, facts, monotonic() // LAST_USED_PRECISION.total_seconds())
    return cached and _copy(cached, permissions)


@lru_cache(maxsize=256)
def _cached(digest: str, facts: Facts, minute: float) -> tuple[ApiKey | None, frozenset[str]]:
    # ModelBackend would ask the project's router, and a replica may still grant what has been taken away.
    granted = Permission.objects.using(DEFAULT_DB_ALIAS).filter(id__in={row[-1] for row in facts})
    return _load(digest), frozenset(map(".".join, granted.values_list("content_type__app_label", "codename")))


def _copy(cached: ApiKey, permissions: frozenset[str]) -> ApiKey:
    """A request may change its user, or keep things on it, so no two share one."""
    key = copy(cached)
    user: Any = copy(cached.user)
    for name, value in vars(user).items():
        if isinstance(value, dict | list | set):
            vars(user)[name] = deepcopy(value)
    if not user.is_superuser:
        user._perm_cache = set(permissions)  # Where ModelBackend looks first.
    key.user = user
    return key


def _load(digest: str) -> ApiKey | None:
    key = ApiKey.objects.select_related("user").filter(digest=digest, revoked=None).first()
    if key is None or not key.user.is_active:
        return None
    now = timezone.now()
    if key.last_used is None or now - key.last_used >= LAST_USED_PRECISION:
        with optional_writes.unless_busy():
            ApiKey.objects.filter(id=key.id).update(last_used=now)
    return key


@cache
def _facts_statement() -> str:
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
