"""The columns in which an error is kept: whole, as a viewer may read it, and for search and grouping."""

from collections.abc import Collection, Iterable
from uuid import UUID

from jobs import masking
from jobs.core.specs import Arguments
from jobs.db import sql
from jobs.db.sql import Row
from jobs.models import Job
from jobs_lucene.text import fold

NO_ERROR: Row = dict.fromkeys(("error", "masked_error", "error_text", "error_kind"))


def masked(error: str | None, calls: Iterable[Arguments]) -> str | None:
    """The `masked_error` column: the error without the secrets in these arguments, if it holds any."""
    hidden = error and masking.hide_secrets(error, calls)
    return None if hidden == error else hidden


def error_columns(error: str | None, masked_error: str | None) -> Row:
    """A job's columns. Work items and attempts have only the first two."""
    if not error:
        return NO_ERROR
    shown = masked_error or error
    return {
        "error": error,
        "masked_error": masked_error,
        "error_text": fold(shown),
        "error_kind": masking.error_kind(shown),
    }


def arguments_of(ids: Collection[UUID]) -> dict[UUID, Arguments]:
    if not ids:
        return {}
    rows = Job.objects.filter(id__in=sql.among(ids)).values_list("id", *Arguments._fields)
    return {id: Arguments(*arguments) for id, *arguments in rows}


def spawners_of(ids: Collection[UUID]) -> dict[UUID, UUID]:
    if not ids:
        return {}
    return dict(
        Job.objects.filter(id__in=sql.among(ids)).exclude(spawned_by=None).values_list("id", "spawned_by")
    )
