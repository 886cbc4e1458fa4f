from django.db import migrations, models
from shop.models import link
from shop.tasks import echo


def enqueue(apps, schema_editor):
    echo.using(tags=["seed"], delay=60).enqueue({"from": "migration"})


LINKS = ("cascade", "set_null", "set_default", "protect", "restrict", "do_nothing")


class Migration(migrations.Migration):
    dependencies = [("jobs", "__latest__")]
    operations = [
        migrations.CreateModel(
            "Order",
            [
                ("id", models.BigAutoField(primary_key=True)),
                *((name, link(getattr(models, name.upper()))) for name in LINKS),
                ("many", models.ManyToManyField("jobs.Job")),
            ],
        ),
        migrations.RunPython(enqueue),
    ]
