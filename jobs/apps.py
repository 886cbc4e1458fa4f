from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class JobsConfig(AppConfig):
    name = "jobs"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("jobs.checks")
        post_migrate.connect(import_module("jobs.permissions").create_groups, sender=self)
        post_migrate.connect(import_module("jobs.stats.counts").mend_after_flush, sender=self)
