from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate

from jobs.db import driver


class JobsConfig(AppConfig):
    name = "jobs"
    default_auto_field = "django.db.models.BigAutoField"

    def __init__(self, *args: Any) -> None:
        # Before any model loads: Django's own error for a missing driver does not say what to install.
        if "postgresql" in settings.DATABASES.get("default", {}).get("ENGINE", "") and not find_spec(
            "psycopg2"
        ):
            driver.require()
        super().__init__(*args)

    def ready(self) -> None:
        import_module("jobs.checks")
        post_migrate.connect(import_module("jobs.permissions").create_groups, sender=self)
