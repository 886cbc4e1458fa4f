"""Model instances among arguments and results. Each is stored as its primary key."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Model
from django.db.models.base import ModelState

from jobs.errors import InvalidInput

# Gives a model's instances for these keys, in their order.
GetRows = Callable[[type[Model], list[Any]], list[Model]]
KEYS_PER_QUERY = 500


class UnusableRow(InvalidInput):
    """An instance that cannot be read by its key: it is unsaved, deleted or in another database."""


def key_of(instance: Model) -> Any:
    model = instance.__class__  # Not `type`, because `request.user` is a lazy object.
    if instance.pk is None or instance._state.adding:
        raise UnusableRow(f"holds a {model.__name__} that has not been saved")
    if router.db_for_write(model, instance=instance) != router.db_for_write(model):
        raise UnusableRow(f"holds a {model.__name__} from the database {instance._state.db!r}; pass its key")
    return instance.pk


def parse_key(model: type[Model], data: Any) -> Any:
    """JSON data as a key of this model, or None if it cannot be one."""
    field: Any = model._meta.pk
    if isinstance(data, bool | float | dict):
        return None
    try:
        if isinstance(data, list | tuple):  # A composite key.
            return tuple(part.to_python(each) for part, each in zip(field.fields, data, strict=True))
        return field.to_python(data)
    except (ValidationError, TypeError, ValueError, AttributeError):
        return None


def read(model: type[Model], keys: list[Any]) -> list[Model]:
    # From the primary: a replica may not have the rows yet.
    table = model._base_manager.using(router.db_for_write(model))
    found: dict[Any, Model] = {}
    for start in range(0, len(keys), KEYS_PER_QUERY):
        found.update((row.pk, row) for row in table.filter(pk__in=keys[start : start + KEYS_PER_QUERY]))
    for key in keys:
        if key not in found:
            raise UnusableRow(f"The {model._meta.label} with the key {key} no longer exists.")
    return [found[key] for key in keys]


def unread(model: type[Model], keys: list[Any]) -> list[Model]:
    """Instances with every other field deferred, for checks that should not query."""
    instances = [model.__new__(model) for _ in keys]
    for instance, key in zip(instances, keys, strict=True):
        instance._state = ModelState()
        instance._state.adding = False
        instance.pk = key
    return instances
