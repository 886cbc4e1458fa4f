from typing import Any

from django.core.management.commands import dumpdata


class Command(dumpdata.Command):
    def handle(self, *app_labels: str, **options: Any) -> None:
        # django-rq's one model has no table, so dumping it fails.
        super().handle(*app_labels, **options | {"exclude": [*options["exclude"], "django_rq"]})
