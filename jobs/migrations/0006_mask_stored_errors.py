"""Hides the secrets that 0.1.0 stored from viewers and from search. `error` and `query` stay as they were."""

import json
import logging
from collections.abc import Iterator
from typing import Any

from django.db import migrations
from django.db.models import Q, TextField
from django.db.models.functions import Cast

from jobs import masking
from jobs.models.text import NAMES, search_text
from jobs_lucene.text import fold

# A row can bring 2 MB of arguments with it.
ROWS_AT_ONCE = 20
ARGUMENTS = ("args", "kwargs", "secret_args", "query")


def mask_errors(apps: Any, schema_editor: Any) -> None:
    jobs, items, attempts = (
        apps.get_model("jobs", name)._base_manager.using(schema_editor.connection.alias)
        for name in ("Job", "WorkItem", "Attempt")
    )
    record_secret_positions(jobs)
    mask_table(items, jobs, items, "id")
    mask_table(attempts, jobs, items, "work_item_id")
    for batch in with_errors(jobs, "fanned_out", "error_text", "error_kind", *ARGUMENTS):
        for job in batch:
            calls = [(job.args, job.kwargs, job.secret_args, job.query)]
            if job.fanned_out:  # Its error is that of one of its children, which have arguments of their own.
                alike = attempts.filter(job_id=job.id, error=job.error).values("work_item_id")
                children = items.filter(Q(error=job.error) | Q(id__in=alike), job_id=job.id)[:ROWS_AT_ONCE]
                calls += [(*call, job.secret_args) for call in children.values_list("args", "kwargs")]
            masked = masking.hide_secrets(job.error, calls)
            text, kind = fold(masked), masking.error_kind(masked)
            if (masked, text, kind) != (job.error, job.error_text, job.error_kind):
                changed = None if masked == job.error else masked
                jobs.filter(id=job.id).update(masked_error=changed, error_text=text, error_kind=kind)


def mask_searched_queries(apps: Any, schema_editor: Any) -> None:
    """The query stays whole. Only the copy of it that searches read loses its secrets."""
    alias = schema_editor.connection.alias
    jobs, texts = (apps.get_model("jobs", name)._base_manager.using(alias) for name in ("Job", "JobText"))
    queries = jobs.filter(query__isnull=False).values_list("id", Cast("query", TextField()))
    for job_id, query in queries.iterator(ROWS_AT_ONCE):
        if (masked := masking.json_document(query)) is not query:
            job = jobs.values("label", "tags", *NAMES).get(id=job_id) | {"query": json.loads(masked)}
            texts.filter(job_id=job_id).update(text=search_text(job) or "")


def record_secret_positions(jobs: Any) -> None:
    """Jobs that succeeded are most of the table and show no error, so they are spared the rewrite."""
    wanted = jobs.filter(~Q(stored_state="succeeded") | Q(id__in=with_failures(jobs)), secret_args=None)
    if not (names := set(wanted.values_list("handler", flat=True).distinct())):
        return
    from jobs.declaring.registry import registry

    try:
        registry.load()
    except Exception:
        logging.getLogger("jobs").warning(
            "The jobs could not be imported, so every positional argument counts as secret.", exc_info=True
        )
    for name in names & registry.handlers.keys():
        wanted.filter(handler=name).update(secret_args=registry.handlers[name].secret_args)


def with_failures(jobs: Any) -> Any:
    return (
        jobs.model._meta.apps.get_model("jobs.Attempt").objects.filter(error__isnull=False).values("job_id")
    )


def mask_table(rows: Any, jobs: Any, items: Any, item_key: str) -> None:
    for batch in with_errors(rows, "job_id", *{item_key} - {"id"}):
        of_job = by_id(jobs, {row.job_id for row in batch}, ARGUMENTS)
        of_item = by_id(items, {getattr(row, item_key) for row in batch}, ("args", "kwargs"))
        for row in batch:
            call = of_job.get(row.job_id, (None, None, None))
            own = of_item.get(getattr(row, item_key), (None, None))
            if (masked := masking.hide_secrets(row.error, [call, (*own, call[2])])) != row.error:
                rows.filter(id=row.id).update(masked_error=masked)


def with_errors(rows: Any, *columns: str) -> Iterator[list[Any]]:
    failed = rows.filter(error__gt="").order_by("id").values_list("id", "error", *columns, named=True)
    batch = list(failed[:ROWS_AT_ONCE])
    while batch:
        yield batch
        batch = list(failed.filter(id__gt=batch[-1].id)[:ROWS_AT_ONCE])


def by_id(rows: Any, ids: set[Any], columns: tuple[str, ...]) -> dict[Any, Any]:
    return {row[0]: row[1:] for row in rows.filter(id__in=ids).values_list("id", *columns)}


class Migration(migrations.Migration):
    dependencies = [("jobs", "0005_handler_stats")]
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop) for step in (mask_errors, mask_searched_queries)
    ]
