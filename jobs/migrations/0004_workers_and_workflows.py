"""Leases as rows, single items kept in their jobs, and the tables behind keys, rates, workflows and steps.

History is not rewritten: jobs from before keep their work items as full rows.
"""

from typing import Any

from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import Q

from jobs.models.fields import FlagField, JSONTextField, belongs_to

UNFINISHED = ("notReady", "scheduled", "ready", "running", "disabled")


class AddColumn(migrations.AddField):
    """On SQLite, AddField would copy the whole table for a NOT NULL column, and lose its triggers."""

    def database_forwards(self, app_label: str, editor: Any, from_state: Any, to_state: Any) -> None:
        model = to_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(editor.connection.alias, model):
            BaseDatabaseSchemaEditor.add_field(editor, model, model._meta.get_field(self.name))


def add(model: str, *text: str, **others: Any) -> list[AddColumn]:
    fields = {name: models.TextField(null=True) for name in text} | others
    return [AddColumn(model, name, field) for name, field in fields.items()]


def create(name: str, options: dict[str, Any], /, **fields: Any) -> migrations.CreateModel:
    serial = models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")
    return migrations.CreateModel(
        name, list(({"id": serial} | fields).items()), {"default_permissions": (), **options}
    )


def index(model: str, name: str, fields: str, condition: Q | None = None) -> migrations.AddIndex:
    return migrations.AddIndex(model, models.Index(fields=fields.split(), name=name, condition=condition))


def let_sqlite_flush(apps: Any, editor: Any) -> None:
    """`flush` deletes row by row, in any order of tables. Tallies that it has emptied must stay empty."""
    if editor.connection.vendor == "sqlite":
        editor.execute("DROP TRIGGER jobs_tally_delete")
        editor.execute(
            """CREATE TRIGGER jobs_tally_delete AFTER DELETE ON jobs_job
            WHEN EXISTS (SELECT 1 FROM jobs_tally) BEGIN
                INSERT INTO jobs_tally (queue, handler, state, error_kind, count)
                VALUES (old.queue, old.handler, old.stored_state,
                    coalesce(CASE WHEN old.stored_state = 'failed' THEN old.error_kind END, ''), -1);
            END"""
        )


def tune_postgresql(apps: Any, editor: Any) -> None:
    if editor.connection.vendor != "postgresql":
        return
    # A restore brings its own tallies, so they must not be counted again. It runs with no search path.
    editor.execute(
        """CREATE OR REPLACE TRIGGER jobs_tally_insert AFTER INSERT ON jobs_job
        REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT
        WHEN (current_setting('search_path') NOT IN ('', '""')) EXECUTE FUNCTION jobs_tally_insert()"""
    )
    for table in ("lease", "keycheck", "rateuse"):
        editor.execute(
            f"""ALTER TABLE jobs_{table}
            SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000)"""
        )
    # Without statistics on the new columns, the planner would guess that half of all rows are marked.
    editor.execute("ANALYZE jobs_job (single_item, workflow_id, rq_job_id), jobs_workitem (full_row, turn)")


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_search_indexes")]
    operations = [
        *add(
            "job",
            *("concurrency_key", "when", "rq_job_id", "worker", "masked_error"),
            *("declared_schedule", "declared_timezone"),
            secret_args=JSONTextField(null=True),
            metadata=JSONTextField(null=True),
            timeout=models.FloatField(null=True),
            backoff=JSONTextField(null=True),
            workflow_id=models.UUIDField(null=True),
            spawned_by=models.UUIDField(null=True),
            pruned_through=models.IntegerField(null=True),
            is_follower=models.BooleanField(db_default=False),
            single_item=models.BooleanField(db_default=False),
        ),
        *add(
            "workitem",
            *("concurrency_key", "progress_message", "masked_error"),
            turn=models.BigIntegerField(db_default=0),
            losses=models.SmallIntegerField(db_default=0),
            full_row=FlagField(db_default=True),
        ),
        *add("attempt", "masked_error"),
        *add("worker", limits=JSONTextField(null=True)),
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.AlterField("workitem", "job", belongs_to("jobs.job", "+"))]
        ),
        migrations.AlterModelManagers("workitem", [("stored", models.Manager())]),
        migrations.RemoveConstraint("job", "jobs_job_unique_key"),
        migrations.AddConstraint(
            "job",
            models.UniqueConstraint(
                fields=("handler", "unique_key", "is_follower"),
                condition=Q(stored_state__in=UNFINISHED, unique_key__isnull=False),
                name="jobs_job_unique_key",
            ),
        ),
        migrations.RemoveIndex("job", "jobs_job_in_queue"),
        index("job", "jobs_job_in_queue", "queue stored_state handler created id"),
        index("job", "jobs_job_in_workflow", "workflow_id created", Q(workflow_id__isnull=False)),
        index("job", "jobs_job_in_rq", "rq_job_id", Q(rq_job_id__isnull=False)),
        migrations.RemoveIndex("workitem", "jobs_item_of_job"),
        migrations.RemoveIndex("workitem", "jobs_item_by_updated"),
        migrations.RemoveIndex("workitem", "jobs_item_to_claim"),
        index("workitem", "jobs_item_of_job", "job execution stored_state", Q(full_row=True)),
        index("workitem", "jobs_item_by_updated", "updated id", Q(full_row=True)),
        index(
            "workitem",
            "jobs_item_to_claim",
            "queue handler rank due id",
            Q(stored_state="ready", lease__isnull=True, turn=0),
        ),
        index(
            "workitem",
            "jobs_item_in_line",
            "handler concurrency_key turn job",
            Q(concurrency_key__isnull=False)
            & (Q(stored_state="ready") | Q(stored_state="scheduled") | Q(lease__isnull=False)),
        ),
        index(
            "workitem",
            "jobs_item_progress",
            "job execution",
            Q(parent__isnull=True, progress_done__isnull=False),
        ),
        create(
            "Lease",
            {},
            id=models.UUIDField(primary_key=True, serialize=False),
            worker=models.TextField(),
            claimed=models.DateTimeField(),
            expires=models.DateTimeField(),
        ),
        migrations.RunSQL(
            """INSERT INTO jobs_lease (id, worker, claimed, expires)
            SELECT lease, coalesce(max(worker), ''), min(coalesce(claimed, updated)),
                max(coalesce(lease_until, updated))
            FROM jobs_workitem WHERE lease IS NOT NULL GROUP BY lease"""
        ),
        migrations.RunSQL("UPDATE jobs_workitem SET losses = 1 WHERE lease IS NOT NULL AND suspect"),
        migrations.RemoveField("workitem", "lease_until"),
        create(
            "KeyCheck", {}, handler=models.TextField(), key=models.TextField(), due=models.DateTimeField()
        ),
        index("keycheck", "jobs_keycheck_due", "handler due"),
        create(
            "RateUse",
            {
                "constraints": [
                    models.UniqueConstraint(fields=("handler", "key", "expires"), name="jobs_rateuse_of_key")
                ]
            },
            handler=models.TextField(),
            key=models.TextField(),
            expires=models.DateTimeField(),
            count=models.IntegerField(),
        ),
        create(
            "Dependency",
            {"verbose_name_plural": "dependencies"},
            job=belongs_to("jobs.job", "+"),
            depends_on=belongs_to("jobs.job", "+"),
            position=models.IntegerField(),
            outcome=models.TextField(),
        ),
        index("dependency", "jobs_dependency_of_job", "job outcome"),
        index("dependency", "jobs_dependency_on_job", "depends_on"),
        create(
            "Step",
            {
                "constraints": [
                    models.UniqueConstraint(fields=("job", "work_item", "name"), name="jobs_step_of_item")
                ]
            },
            job=belongs_to("jobs.job", "+"),
            work_item=belongs_to("jobs.workitem", "+"),
            name=models.TextField(),
            result=JSONTextField(null=True),
            started=models.DateTimeField(),
            finished=models.DateTimeField(),
        ),
        migrations.RunPython(let_sqlite_flush),
        migrations.RunPython(tune_postgresql),
    ]
