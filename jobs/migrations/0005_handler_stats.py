"""Each handler's statistics. They take over the lifetime counts, so that every tally can be recounted."""

from datetime import UTC, datetime
from typing import Any

from django.db import migrations, models

NO_DURATIONS = "[0,0,[]]"
LIFETIME = 0
EVER = {"ever succeeded": "succeeded", "ever failed": "failed"}
NEVER_DUMPED = [("dumped", models.Manager[Any]())]


def execution_fields() -> list[tuple[str, Any]]:
    return [
        ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
        ("queue", models.TextField()),
        ("handler", models.TextField()),
        ("start", models.DateTimeField()),
        ("succeeded", models.BigIntegerField()),
        ("failed", models.BigIntegerField()),
        ("run", models.TextField()),
        ("wait", models.TextField()),
    ]


def move_lifetime_counts(apps: Any, editor: Any) -> None:
    epoch = editor.connection.ops.adapt_datetimefield_value(datetime(1970, 1, 1, tzinfo=UTC))
    sums = ", ".join(f"sum(CASE WHEN state = '{state}' THEN count ELSE 0 END)" for state in EVER)
    editor.execute(
        f"""INSERT INTO jobs_handlerstats (queue, handler, succeeded, failed, period, start, run, wait)
        SELECT queue, handler, {sums}, %s, %s, %s, %s
        FROM jobs_tally WHERE state IN (%s, %s) GROUP BY 1, 2""",
        [LIFETIME, epoch, NO_DURATIONS, NO_DURATIONS, *EVER],
    )
    editor.execute("DELETE FROM jobs_tally WHERE state IN (%s, %s)", list(EVER))
    if editor.connection.vendor == "postgresql":
        for table in ("endedbatch", "handlerstats"):
            editor.execute(
                f"""ALTER TABLE jobs_{table}
                SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000)"""
            )


def move_them_back(apps: Any, editor: Any) -> None:
    for state, column in EVER.items():
        for rows in ("jobs_endedbatch", f"jobs_handlerstats WHERE period = {LIFETIME}"):
            editor.execute(
                f"""INSERT INTO jobs_tally (queue, handler, state, count)
                SELECT queue, handler, '{state}', {column} FROM {rows}"""
            )


class Migration(migrations.Migration):
    dependencies = [("jobs", "0004_workers_and_workflows")]
    operations = [
        migrations.CreateModel(
            "EndedBatch",
            execution_fields(),
            {"verbose_name_plural": "ended batches", "default_permissions": ()},
        ),
        migrations.CreateModel(
            "HandlerStats",
            [*execution_fields(), ("period", models.IntegerField())],
            {
                "verbose_name_plural": "handler stats",
                "default_permissions": (),
                "indexes": [models.Index(fields=["period", "start"], name="jobs_stats_in_window")],
            },
        ),
        migrations.CreateModel(
            "FirstLiveRow",
            [
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("row_id", models.BigIntegerField()),
            ],
            {"default_permissions": (), "base_manager_name": "dumped"},
            managers=NEVER_DUMPED,
        ),
        migrations.AlterModelOptions(
            "tally",
            {"base_manager_name": "dumped", "default_permissions": (), "verbose_name_plural": "tallies"},
        ),
        migrations.AlterModelManagers("tally", NEVER_DUMPED),
        migrations.RunPython(move_lifetime_counts, move_them_back),
    ]
