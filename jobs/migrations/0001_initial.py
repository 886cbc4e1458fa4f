import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import jobs.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("number", models.IntegerField()),
                ("outcome", models.TextField()),
                ("worker", models.TextField(null=True)),
                ("started", models.DateTimeField()),
                ("finished", models.DateTimeField(null=True)),
                ("error", models.TextField(null=True)),
                ("traceback", models.TextField(null=True)),
                ("logs", models.TextField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="History",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("action", models.TextField()),
                ("actor", models.TextField()),
                ("interface", models.TextField()),
                ("note", models.TextField(null=True)),
            ],
            options={
                "verbose_name_plural": "history",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("stored_state", models.TextField()),
                ("queue", models.TextField()),
                ("handler", models.TextField()),
                ("priority", models.SmallIntegerField(db_default=0)),
                ("max_attempts", models.IntegerField(db_default=3)),
                ("args", jobs.models.fields.JSONTextField(null=True)),
                ("kwargs", jobs.models.fields.JSONTextField(null=True)),
                ("unique_key", models.TextField(null=True)),
                ("job_name", models.TextField(null=True)),
                ("label", models.TextField(null=True)),
                ("tags", jobs.models.fields.JSONTextField(null=True)),
                ("data_source", models.TextField(null=True)),
                ("organization_id", models.TextField(null=True)),
                ("pipeline_id", models.TextField(null=True)),
                ("step_id", models.TextField(null=True)),
                ("query", jobs.models.fields.JSONTextField(null=True)),
                ("query_from", models.DateTimeField(null=True)),
                ("query_to", models.DateTimeField(null=True)),
                ("query_start_offset", models.BigIntegerField(db_default=0)),
                ("start_time_offset", models.BigIntegerField(db_default=0)),
                ("max_documents", models.BigIntegerField(null=True)),
                ("schedule", models.TextField(null=True)),
                ("timezone", models.TextField(null=True)),
                ("recurring", models.TextField(null=True)),
                ("next_tick", models.DateTimeField(null=True)),
                ("covered_until", models.DateTimeField(null=True)),
                ("execution", models.IntegerField(db_default=0)),
                ("fanned_out", models.BooleanField(db_default=False)),
                ("execution_documents", models.BigIntegerField(db_default=0)),
                ("document_count", models.BigIntegerField(db_default=0)),
                ("stored_attempts", models.IntegerField(db_default=0)),
                ("result", jobs.models.fields.JSONTextField(null=True)),
                ("error", models.TextField(null=True)),
                ("error_text", models.TextField(null=True)),
                ("error_kind", models.TextField(null=True)),
                ("created", models.DateTimeField()),
                ("updated", models.DateTimeField()),
                ("preferred_start_time", models.DateTimeField()),
                ("schedule_time", models.DateTimeField(null=True)),
                ("stored_started", models.DateTimeField(null=True)),
                ("finished", models.DateTimeField(null=True)),
            ],
            options={
                "permissions": (
                    ("view_payload", "Can see arguments, results, logs and tracebacks"),
                    ("enqueue_job", "Can enqueue jobs"),
                    ("operate_job", "Can retry, promote, fail and discard jobs, and pause queues"),
                    ("remove_job", "Can cancel and delete jobs"),
                ),
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="PausedQueue",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("interface", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", models.TextField()),
                ("handler", models.TextField()),
                ("state", models.TextField()),
                ("error_kind", models.TextField(db_default="")),
                ("count", models.BigIntegerField()),
            ],
            options={
                "verbose_name_plural": "tallies",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Throughput",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("minute", models.DateTimeField()),
                ("succeeded", models.BigIntegerField()),
                ("failed", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("queues", jobs.models.fields.JSONTextField(null=True)),
                ("handlers", jobs.models.fields.JSONTextField()),
                ("recurring", jobs.models.fields.JSONTextField()),
                ("started", models.DateTimeField()),
                ("seen", models.DateTimeField()),
                ("expires", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="WorkItem",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("execution", models.IntegerField(db_default=1)),
                ("stored_state", models.TextField()),
                ("queue", models.TextField()),
                ("handler", models.TextField()),
                ("rank", models.SmallIntegerField(db_default=0)),
                ("due", models.DateTimeField()),
                ("weight", models.IntegerField(db_default=0)),
                ("suspect", models.BooleanField(db_default=False)),
                ("args", jobs.models.fields.JSONTextField(null=True)),
                ("kwargs", jobs.models.fields.JSONTextField(null=True)),
                ("query_from", models.DateTimeField(null=True)),
                ("query_to", models.DateTimeField(null=True)),
                ("lease", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("claimed", models.DateTimeField(null=True)),
                ("worker", models.TextField(null=True)),
                ("attempts", models.IntegerField(db_default=0)),
                ("failure_count", models.IntegerField(db_default=0)),
                ("action_id", models.UUIDField(null=True)),
                ("actioned", models.DateTimeField(null=True)),
                ("progress_done", models.BigIntegerField(null=True)),
                ("progress_total", models.BigIntegerField(null=True)),
                ("provider_task_id", models.TextField(null=True)),
                ("provider_text", models.TextField(null=True)),
                ("document_count", models.BigIntegerField(db_default=0)),
                ("result", jobs.models.fields.JSONTextField(null=True)),
                ("error", models.TextField(null=True)),
                ("created", models.DateTimeField()),
                ("updated", models.DateTimeField()),
                ("finished", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=255)),
                ("prefix", models.CharField(editable=False, max_length=16)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("last_used", models.DateTimeField(editable=False, null=True)),
                ("revoked", models.DateTimeField(editable=False, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs_api_keys",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API key",
            },
        ),
        migrations.CreateModel(
            name="JobText",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="search_text",
                        serialize=False,
                        to="jobs.job",
                    ),
                ),
                ("text", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["updated", "id"], name="jobs_job_by_updated"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["created", "id"], name="jobs_job_by_created"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["queue", "stored_state", "created", "id", "handler"], name="jobs_job_in_queue"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    models.Q(("stored_state", "ready"), _negated=True),
                    models.Q(("stored_state", "succeeded"), _negated=True),
                ),
                fields=["stored_state", "updated", "id"],
                name="jobs_job_unusual_by_updated",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    models.Q(("stored_state", "ready"), _negated=True),
                    models.Q(("stored_state", "succeeded"), _negated=True),
                ),
                fields=["stored_state", "created", "id"],
                name="jobs_job_unusual_by_created",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("stored_state", "failed")),
                fields=["handler", "error_kind", "updated"],
                name="jobs_job_failure_groups",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("stored_state", "scheduled")),
                fields=["preferred_start_time"],
                name="jobs_job_coming_due",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("schedule__isnull", False)),
                fields=["next_tick"],
                name="jobs_job_periodic",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("stored_state__in", ("notReady", "scheduled", "ready", "running", "disabled")),
                    ("unique_key__isnull", False),
                ),
                fields=("handler", "unique_key"),
                name="jobs_job_unique_key",
            ),
        ),
        migrations.AddField(
            model_name="history",
            name="job",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="history",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="job",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="workitem",
            name="job",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="work_items",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="workitem",
            name="parent",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="children",
                to="jobs.workitem",
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="work_item",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="jobs.workitem",
            ),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["job"], name="jobs_history_of_job"),
        ),
        migrations.AddIndex(
            model_name="workitem",
            index=models.Index(fields=["job", "execution", "stored_state"], name="jobs_item_of_job"),
        ),
        migrations.AddIndex(
            model_name="workitem",
            index=models.Index(fields=["updated", "id"], name="jobs_item_by_updated"),
        ),
        migrations.AddIndex(
            model_name="workitem",
            index=models.Index(
                condition=models.Q(("lease__isnull", True), ("stored_state", "ready")),
                fields=["queue", "handler", "rank", "due", "id"],
                name="jobs_item_to_claim",
            ),
        ),
        migrations.AddIndex(
            model_name="workitem",
            index=models.Index(
                condition=models.Q(("stored_state", "scheduled")), fields=["due"], name="jobs_item_coming_due"
            ),
        ),
        migrations.AddIndex(
            model_name="workitem",
            index=models.Index(
                condition=models.Q(("lease__isnull", False)), fields=["lease"], name="jobs_item_leased"
            ),
        ),
        migrations.AddIndex(
            model_name="workitem",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)),
                fields=["parent", "id"],
                name="jobs_item_children",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(fields=["job", "started"], name="jobs_attempt_of_job"),
        ),
    ]
