"""System checks that report what a project lacks, and how to fix it."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connection, router
from django.db.models import Model
from django.urls import URLResolver, get_resolver
from django.utils.module_loading import import_string

from jobs import middleware
from jobs.core import values
from jobs.core.conf import setting
from jobs.db import driver
from jobs.declaring.registry import registry
from jobs.errors import BadDeclaration
from jobs.models import Job

# The checks with this tag import nothing heavy, so every `jobs` command runs them.
QUICK = "jobs"
WORKER_CLASS = "jobs.worker.rq.Worker"
RECORDING_CLASSES = {"QUEUE_CLASS": "jobs.worker.rq.Queue", "JOB_CLASS": "jobs.worker.rq.Job"}
NUMBERS = {
    "JOBS_REFRESH_SECONDS": (0.1, 3600),
    "JOBS_LEASE_SECONDS": (0.5, 86_400),
    "JOBS_MAX_MEMORY_GROWTH_MB": (0, 1_000_000),
    "JOBS_KEEP_COMPLETED_DAYS": (0, 36_500),
    "JOBS_KEEP_FAILED_DAYS": (0, 36_500),
}
Messages = Iterator[CheckMessage]


@register(QUICK)
def check_settings(**kwargs: Any) -> list[CheckMessage]:
    return [*_own_settings(), *_database(), *_routers(), *_django()]


@register(Tags.compatibility)
def check_project(**kwargs: Any) -> list[CheckMessage]:
    return [*_rq_classes(), *_declarations(), *_explorer_apps()] if _modules_are_names() else []


@register(Tags.urls)
def check_urls(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None) or _includes_ours(get_resolver()):
        return []
    hint = 'Add path("", include("jobs.urls")) to urlpatterns, under any prefix.'
    return [
        Warning(
            "The URLs of jobs are not included, so there is no explorer and no API.", hint, id="jobs.W001"
        )
    ]


def _own_settings() -> Messages:
    def wrong(name: str, wanted: str) -> Error:
        return Error(f"{name} must be {wanted}, not {values.shown(setting(name))}.", id="jobs.E001")

    for name, (low, high) in NUMBERS.items():
        value = setting(name)
        if type(value) not in (int, float) or not low <= value <= high:
            yield wrong(name, f"a number from {low} to {high}")
    if type(connections := setting("JOBS_HANDLER_CONNECTIONS")) is not int or connections < 1:
        yield wrong("JOBS_HANDLER_CONNECTIONS", "a whole number, 1 or more")
    if not isinstance(setting("JOBS_AUTO_PRUNE"), bool):
        yield wrong("JOBS_AUTO_PRUNE", "True or False")
    if not _modules_are_names():
        yield wrong("JOBS_MODULES", "a list of module names, such as ['shop.jobs']")
    if not isinstance(setting("JOBS_MIDDLEWARE"), str | list | tuple):
        yield wrong("JOBS_MIDDLEWARE", "a list of dotted paths")
        return
    try:
        middleware.load()
    except ImproperlyConfigured as error:
        yield Error(str(error), id="jobs.E001")


def _modules_are_names() -> bool:
    modules = setting("JOBS_MODULES")
    return isinstance(modules, str | list | tuple) and all(isinstance(name, str) for name in modules)


def _database() -> Messages:
    if connection.vendor not in ("sqlite", "postgresql"):
        message = f"jobs needs PostgreSQL or SQLite as the default database, not {connection.display_name}."
        yield Error(message, id="jobs.E002")
    # SQLite stores times as text with no zone, and the engine's own statements write them in UTC.
    if connection.vendor == "sqlite" and connection.settings_dict["TIME_ZONE"] not in (None, "UTC"):
        yield Error('On SQLite, jobs needs DATABASES["default"]["TIME_ZONE"] to be unset.', id="jobs.E004")
    if connection.vendor == "postgresql" and (problem := driver.problem()):
        hint = f"{driver.INSTALL} Django then uses it in place of psycopg2, for your whole project."
        yield Error(problem, hint, id="jobs.E010")


def _routers() -> Messages:
    """Reads may go to a replica: our own queries name the default database."""
    if not _lives_in_default_database(Job):
        message = "DATABASE_ROUTERS must write and migrate the app 'jobs' in the default database."
        yield Error(message, id="jobs.E008")
    if apps.is_installed("django.contrib.auth") and not _lives_in_default_database(get_user_model()):
        yield Error(
            f"DATABASE_ROUTERS keeps {settings.AUTH_USER_MODEL} out of the default database. API keys have "
            "a foreign key to their user, and a foreign key cannot cross databases.",
            "Keep users in the default database, or run jobs as a site of its own.",
            id="jobs.E009",
        )


def _lives_in_default_database(model: type[Model]) -> bool:
    has_table = router.allow_migrate_model(DEFAULT_DB_ALIAS, model) or not model._meta.managed
    return has_table and router.db_for_write(model) == DEFAULT_DB_ALIAS


@register(Tags.compatibility, deploy=True)
def check_sqlite(**kwargs: Any) -> list[CheckMessage]:
    options = connection.settings_dict["OPTIONS"]
    readers_pass = "journal_mode=wal" in options.get("init_command", "").lower().replace(" ", "")
    writers_wait = str(options.get("transaction_mode")).upper() in ("IMMEDIATE", "EXCLUSIVE")
    if connection.vendor != "sqlite" or (readers_pass and writers_wait):
        return []
    hint = (
        'Set its OPTIONS to {"init_command": "PRAGMA journal_mode=WAL", '
        '"transaction_mode": "IMMEDIATE", "timeout": 20}.'
    )
    message = 'Beside a busy worker, your own SQLite transactions can fail with "database is locked".'
    return [Warning(message, hint, id="jobs.W004")]


@register(Tags.database)
def check_database(databases: Any = None, **kwargs: Any) -> list[CheckMessage]:
    """Runs with `migrate` and `check --database default`, since it connects."""
    oldest = {"postgresql": (15,), "sqlite": (3, 35)}.get(connection.vendor)
    if "default" not in (databases or ()) or not oldest or connection.get_database_version() >= oldest:
        return []
    needed = f"{connection.display_name} {'.'.join(map(str, oldest))}"
    return [Error(f"jobs needs {needed} or later.", id="jobs.E003")]


def _django() -> Messages:
    if not settings.USE_TZ:
        yield Error("jobs needs USE_TZ = True. TIME_ZONE can be any zone.", id="jobs.E004")
    for app in ("django.contrib.auth", "django.contrib.contenttypes"):
        if not apps.is_installed(app):
            yield Error(f"jobs needs {app!r} in INSTALLED_APPS.", id="jobs.E005")


def _explorer_apps() -> Messages:
    for app in ("django.contrib.admin", "django.contrib.staticfiles"):
        if not apps.is_installed(app):
            yield Warning(f"The explorer needs {app!r} in INSTALLED_APPS.", id="jobs.W005")


def _rq_classes() -> Messages:
    queues = getattr(settings, "RQ_QUEUES", None)
    if not apps.is_installed("django_rq"):
        if queues:
            message = "RQ_QUEUES is set, but without 'django_rq' in INSTALLED_APPS there is no `rqworker`."
            yield Warning(message, id="jobs.W002")
        return
    rq = getattr(settings, "RQ", {})
    if not _is_or_extends(rq.get("WORKER_CLASS"), WORKER_CLASS):
        hint = f'Set RQ = {{"WORKER_CLASS": "{WORKER_CLASS}"}}, or a subclass. It runs ordinary RQ jobs too.'
        yield Error('RQ["WORKER_CLASS"] is not ours, so `rqworker` would run no jobs.', hint, id="jobs.E006")

    # Leaving these unset is a fair choice; a class of the project's own is more likely an oversight.
    places = {"RQ": rq}
    if isinstance(queues, dict):
        places |= {f'RQ_QUEUES["{name}"]': queue for name, queue in queues.items()}
    for place, options in places.items():
        for key, ours in RECORDING_CLASSES.items():
            if options.get(key) and not _is_or_extends(options[key], ours):
                message = f'{place}["{key}"] is not ours, so RQ jobs are not fully recorded while they wait.'
                yield Warning(message, f"Make it extend {ours}.", id="jobs.W006")


def _is_or_extends(chosen: Any, ours: str) -> bool:
    try:
        return chosen == ours or issubclass(
            import_string(chosen) if isinstance(chosen, str) else chosen, import_string(ours)
        )
    except (ImportError, TypeError):
        return False


def _declarations() -> Messages:
    try:
        declared = registry.queues()
    except BadDeclaration as error:
        yield Error(str(error), id="jobs.E007")
        return
    if offered := getattr(settings, "RQ_QUEUES", None):
        for queue in declared:
            if queue not in offered:
                hint = "Add it to RQ_QUEUES, or serve it with `jobs work`."
                yield Warning(
                    f"Jobs use the queue {queue!r}, which `rqworker` cannot serve.", hint, id="jobs.W003"
                )


def _includes_ours(resolver: URLResolver) -> bool:
    name = getattr(resolver.urlconf_module, "__name__", "")
    children = (pattern for pattern in resolver.url_patterns if isinstance(pattern, URLResolver))
    return name in ("jobs.urls", "jobs.api.urls") or any(_includes_ours(child) for child in children)
