"""Triggers that keep the tallies, so that no writer can forget them, and vacuum settings for hot tables.

SQLite drops a table's triggers when a migration rebuilds it: such a migration must create them again.
"""

import re
from typing import Any

from django.db import migrations

KEY = "queue, handler, stored_state, coalesce(CASE WHEN stored_state = 'failed' THEN error_kind END, '')"
INSERT = "INSERT INTO jobs_tally (queue, handler, state, error_kind, count)"
# For each event, the versions of the row that it adds (1) or takes away (-1).
EVENTS = {"insert": {"new": 1}, "update": {"old": -1, "new": 1}, "delete": {"old": -1}}


def on_postgresql() -> list[str]:
    statements = []
    for event, versions in EVENTS.items():
        changes = " UNION ALL ".join(
            f"SELECT {KEY}, {sign} FROM {name}_rows" for name, sign in versions.items()
        )
        tables = " ".join(f"{name} TABLE AS {name}_rows" for name in versions)
        statements += [
            f"""CREATE FUNCTION jobs_tally_{event}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                {INSERT} SELECT queue, handler, state, kind, sum(sign)
                FROM ({changes}) AS changes (queue, handler, state, kind, sign)
                GROUP BY 1, 2, 3, 4 HAVING sum(sign) <> 0;
                RETURN NULL;
            END $$""",
            f"""CREATE TRIGGER jobs_tally_{event} AFTER {event} ON jobs_job REFERENCING {tables}
                FOR EACH STATEMENT EXECUTE FUNCTION jobs_tally_{event}()""",
        ]
    # By default a table waits until a fifth of it is dead, and claims would step over all of that.
    for table, dead_rows in (("job", 50_000), ("workitem", 50_000), ("tally", 1_000), ("throughput", 1_000)):
        statements.append(
            f"""ALTER TABLE jobs_{table} SET (autovacuum_vacuum_scale_factor = 0.01,
                autovacuum_vacuum_threshold = {dead_rows}, autovacuum_analyze_scale_factor = 0.02)"""
        )
    return statements


def on_sqlite() -> list[str]:
    statements = []
    for event, versions in EVENTS.items():
        keys = {
            name: re.sub("queue|handler|stored_state|error_kind", rf"{name}.\g<0>", KEY) for name in versions
        }
        rows = ", ".join(f"({keys[name]}, {sign})" for name, sign in versions.items())
        when = f"WHEN ({keys['old']}) <> ({keys['new']})" if event == "update" else ""
        statements.append(
            f"""CREATE TRIGGER jobs_tally_{event} AFTER {event} ON jobs_job {when}
                BEGIN {INSERT} VALUES {rows}; END"""
        )
    return statements


def create(apps: Any, schema_editor: Any) -> None:
    for statement in on_postgresql() if schema_editor.connection.vendor == "postgresql" else on_sqlite():
        schema_editor.execute(statement, None)


def drop(apps: Any, schema_editor: Any) -> None:
    on_postgres = schema_editor.connection.vendor == "postgresql"
    for event in EVENTS:
        name = f"jobs_tally_{event}"
        schema_editor.execute(f"DROP FUNCTION {name} CASCADE" if on_postgres else f"DROP TRIGGER {name}")


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
