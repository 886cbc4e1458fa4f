"""PostgreSQL's indexes for sorting by any field, and for finding keys, errors and pairs of letters.

Each leaves out the jobs that lack the value, so a plain job that quickly succeeds is in none of them.
The expressions are those of `jobs_lucene.sql`.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

DURATION = "(TRUNC(EXTRACT(EPOCH FROM finished - stored_started) * 1000)::bigint)"


def text_order(text: str) -> str:
    return f"(LOWER(LEFT(NULLIF({text}, ''), 512) COLLATE \"C\"))"


def by_text(column: str) -> str:
    return f"jobs_job ({text_order(column)}, id) WHERE {column} IS NOT NULL"


def by_entry(start: int, end: int = 0x0A) -> str:
    key = text_order(rf"NULLIF(SPLIT_PART(SPLIT_PART(text, E'\x{start:02x}', 2), E'\x{end:02x}', 1), '')")
    return f"jobs_jobtext ({key}, job_id) WHERE {key} IS NOT NULL"


NEW = {
    "jobs_job_error": by_text("error_text"),
    "jobs_job_error_kind": by_text("error_kind"),
    "jobs_job_concurrency_key": by_text("concurrency_key"),
    "jobs_job_any_unique_key": by_text("unique_key"),
    "jobs_job_max_documents": "jobs_job (max_documents, id) WHERE max_documents IS NOT NULL",
    "jobs_job_delayed": "jobs_job (preferred_start_time, id) WHERE preferred_start_time <> created",
    "jobs_job_slow": f"jobs_job ({DURATION}, id) WHERE {DURATION} >= 100",
    # For searches of work items' errors. The only single items that can have one are RQ's.
    "jobs_job_item_errors": "jobs_job (id) WHERE error IS NOT NULL AND single_item",
    "jobs_item_error_trigrams": (
        "jobs_workitem USING gin (COALESCE(masked_error, error) {schema}.gin_trgm_ops) "
        "WITH (gin_pending_list_limit = 1024) WHERE error IS NOT NULL"
    ),
    "jobs_text_tags": by_entry(0x0C, 0x0E),
    "jobs_text_query": by_entry(0x0E, 0x0F),
    "jobs_text_job_name": by_entry(0x03),
    "jobs_text_data_source": by_entry(0x04),
    "jobs_text_pipeline": by_entry(0x05),
    "jobs_text_step": by_entry(0x06),
    "jobs_text_organization": by_entry(0x07),
    "jobs_text_not_ascii": "jobs_jobtext (job_id) WHERE OCTET_LENGTH(text) - LENGTH(text) >= 1",
}
# These gain the id, by which the many jobs with one value are ordered.
WIDENED = {
    "jobs_job_documents": "jobs_job (document_count{}) WHERE document_count > 0",
    "jobs_job_priority": "jobs_job (priority{}) WHERE priority <> 0",
    "jobs_job_retried": "jobs_job (stored_attempts{}) WHERE stored_attempts > 1",
}


def replace(editor: BaseDatabaseSchemaEditor, indexes: dict[str, str]) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(f"DROP INDEX IF EXISTS {', '.join(NEW | WIDENED)}")
        with editor.connection.cursor() as cursor:
            cursor.execute(
                "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'"
            )
            [schema] = cursor.fetchone()
        for name, definition in indexes.items():
            editor.execute(f"CREATE INDEX {name} ON {definition.format(schema=schema)}", None)


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    replace(editor, NEW | {name: definition.format(", id") for name, definition in WIDENED.items()})


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    replace(editor, {name: definition.format("") for name, definition in WIDENED.items()})


class Migration(migrations.Migration):
    dependencies = [("jobs", "0006_mask_stored_errors")]
    operations = [migrations.RunPython(create, drop)]
