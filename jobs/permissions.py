"""The permissions that the API and the explorer ask for, and ready-made groups of them."""

from typing import Any

from django.apps import AppConfig
from django.apps import apps as installed_apps
from django.db import router

from jobs.engine.actions import OPERATE, REMOVE

VIEW = "jobs.view_job"
VIEW_PAYLOAD = "jobs.view_payload"
ENQUEUE = "jobs.enqueue_job"
ALL = (VIEW, VIEW_PAYLOAD, ENQUEUE, OPERATE, REMOVE)
GROUPS = {"Jobs viewer": (VIEW,), "Jobs operator": ALL}


def create_groups(app_config: AppConfig, using: str, apps: Any = installed_apps, **kwargs: Any) -> None:
    """Runs after `migrate`. A group that exists is left as its administrators have made it."""
    from django.contrib.auth.management import create_permissions

    try:
        group_model, permission_model = apps.get_model("auth.Group"), apps.get_model("auth.Permission")
        apps.get_model("jobs.Job")
    except LookupError:  # Only some apps were migrated.
        return
    if not router.allow_migrate_model(using, group_model):
        return
    # Django's own receiver runs later than this one if `jobs` comes first in INSTALLED_APPS.
    create_permissions(app_config, verbosity=0, using=using, apps=apps)
    ours = permission_model.objects.using(using).filter(content_type__app_label="jobs")
    for name, permissions in GROUPS.items():
        group, created = group_model.objects.using(using).get_or_create(name=name)
        if created:
            group.permissions.set(ours.filter(codename__in=[it.removeprefix("jobs.") for it in permissions]))
