"""Step results that no annotation describes, such as that of `uuid4` or `Order.objects.create`.

Each value that JSON lacks is stored with the name of its type. Only the types listed here and installed
models are ever made from a name.
"""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import Model

from jobs.declaring import conversion
from jobs.declaring.rows import GetRows

TAG = "jobs.type"
# A datetime is also a date, so it comes first.
_TYPES = {kind.__name__: kind for kind in (UUID, Decimal, datetime, date, time, timedelta, bytes)}


def tag(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: tag(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [tag(inner) for inner in value]
    if isinstance(value, Model):
        return {TAG: value._meta.label, "value": value}
    name = next((name for name, kind in _TYPES.items() if isinstance(value, kind)), None)
    return {TAG: name, "value": value} if name else value


def untag(label: str, data: Any, get_rows: GetRows) -> Any:
    if isinstance(data, list | tuple):
        return [untag(label, inner, get_rows) for inner in data]
    if not isinstance(data, dict):
        return data
    if data.keys() == {TAG, "value"}:
        return conversion.load(label, _named(label, str(data[TAG])), data["value"], get_rows)
    return {key: untag(label, inner, get_rows) for key, inner in data.items()}


def has_tags(text: str) -> bool:
    return f'"{TAG}":' in text


def _named(label: str, name: str) -> type:
    try:
        return _TYPES.get(name) or apps.get_model(name)
    except (LookupError, ValueError):
        raise conversion.Mismatch(f"{label} names a type that is not known here.") from None
