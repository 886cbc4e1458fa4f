"""PostgreSQL's indexes for searching.

They are on the side table, which is written once, or they leave out the usual values. So a job with
no descriptive text that simply succeeds touches only the block index of run times, once.
"""

from typing import Any

from django.core.management import CommandError
from django.db import DatabaseError, migrations

# Every search reads the entries that wait to be merged into a trigram index, and every merge costs the
# enqueue that makes it. A quarter of this limit (in kB) makes indexing half as slow again.
TRIGRAMS = "USING gin ({column} {schema}.gin_trgm_ops) WITH (gin_pending_list_limit = 1024)"
LABEL = (
    r"LOWER(LEFT(NULLIF(NULLIF(SPLIT_PART(SPLIT_PART(text, E'\x01', 2), E'\n', 1), ''), ''), 512) "
    'COLLATE "C")'
)
# For each index: its table, the column if it holds trigrams, and the rest of its definition.
INDEXES = {
    "jobs_text_trigrams": ("jobs_jobtext", "text", ""),
    "jobs_text_label": ("jobs_jobtext", None, f"(({LABEL}), job_id) WHERE {LABEL} IS NOT NULL"),
    "jobs_job_error_trigrams": ("jobs_job", "error_text", "WHERE error_text IS NOT NULL"),
    "jobs_item_provider_trigrams": ("jobs_workitem", "provider_text", "WHERE provider_text IS NOT NULL"),
    "jobs_job_documents": ("jobs_job", None, "(document_count) WHERE document_count > 0"),
    "jobs_job_priority": ("jobs_job", None, "(priority) WHERE priority <> 0"),
    "jobs_job_retried": ("jobs_job", None, "(stored_attempts) WHERE stored_attempts > 1"),
    "jobs_job_query_from": ("jobs_job", None, "(query_from) WHERE query_from IS NOT NULL"),
    "jobs_job_query_to": ("jobs_job", None, "(query_to) WHERE query_to IS NOT NULL"),
    "jobs_job_run_times": (
        "jobs_job",
        None,
        "USING brin (finished, stored_started) WITH (pages_per_range = 32, autosummarize = on) "
        "WHERE finished IS NOT NULL OR stored_started IS NOT NULL",
    ),
    "jobs_item_failures": ("jobs_workitem", None, "(failure_count) WHERE failure_count > 0"),
    "jobs_item_unusual": (
        "jobs_workitem",
        None,
        "(stored_state, updated) WHERE stored_state NOT IN ('ready', 'running', 'completed')",
    ),
}


def install_trigrams(connection: Any) -> str:
    """Returns the schema that holds the extension, which need not be on the search path."""
    with connection.cursor() as cursor:
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        except DatabaseError as error:
            raise CommandError(
                f"Search needs PostgreSQL's pg_trgm extension, which could not be installed: "
                f"{str(error).splitlines()[0]}. Ask the database's administrator to run "
                f'`CREATE EXTENSION pg_trgm;` in the database "{connection.settings_dict["NAME"]}" '
                "(it comes with PostgreSQL's contrib package), then migrate again."
            ) from None
        cursor.execute("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'")
        return cursor.fetchone()[0]


def create(apps: Any, schema_editor: Any) -> None:
    if schema_editor.connection.vendor != "postgresql":
        return
    schema = install_trigrams(schema_editor.connection)
    for name, (table, column, rest) in INDEXES.items():
        method = TRIGRAMS.format(column=column, schema=schema) if column else ""
        schema_editor.execute(f"CREATE INDEX {name} ON {table} {method} {rest}", None)
    # The planner tells a rare word from a common one by this many samples of the text.
    schema_editor.execute("ALTER TABLE jobs_jobtext ALTER text SET STATISTICS 500")


def drop(apps: Any, schema_editor: Any) -> None:
    for name in INDEXES:
        schema_editor.execute(f"DROP INDEX IF EXISTS {name}")


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_tallies")]
    operations = [migrations.RunPython(create, drop)]
