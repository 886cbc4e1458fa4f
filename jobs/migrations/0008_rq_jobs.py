from django.db import migrations, models

from jobs.models.fields import FlagField


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0007_sort_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="RQJob",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("server", models.TextField()),
                ("fields", models.TextField()),
                ("status", models.TextField()),
                ("mark", models.TextField()),
                ("seen", models.FloatField()),
                ("run_at", models.FloatField(null=True)),
                ("expires", models.FloatField(null=True)),
                ("is_unfinished", FlagField()),
                ("is_described", models.BooleanField()),
                ("attempt_id", models.UUIDField(null=True)),
                ("runner", models.TextField(null=True)),
            ],
            options={
                "verbose_name": "RQ job",
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("is_unfinished", True)),
                        fields=["server", "id"],
                        name="jobs_rqjob_unfinished",
                    ),
                    models.Index(
                        condition=models.Q(("runner__isnull", False)),
                        fields=["runner"],
                        name="jobs_rqjob_running",
                    ),
                ],
            },
        ),
    ]
