import pytest
from django.apps import apps
from django.core.checks import run_checks
from django.db import connection
from django.urls import include, path

from jobs import checks
from jobs.worker.rq import Job, Queue, Worker
from tests.cli import handlers

urlpatterns = []


class OwnWorker(Worker):
    pass


class OwnQueue(Queue):
    pass


class Replica:
    def db_for_read(self, model, **hints):
        return "replica"


class Elsewhere:
    def __init__(self, app_label):
        self.app_label = app_label

    def db_for_write(self, model, **hints):
        return "other" if model._meta.app_label == self.app_label else None


class NeverMigrated:
    def __init__(self, app_label):
        self.app_label = app_label

    def allow_migrate(self, db, app_label, **hints):
        return app_label != self.app_label


def problems(**options):
    return {message.id: f"{message.msg} {message.hint}" for message in run_checks(**options)}


def test_the_ready_made_site_lacks_nothing(db):
    assert problems(databases=["default"]) == {}


@pytest.mark.parametrize(
    ("name", "value", "code", "mention"),
    [
        ("JOBS_LEASE_SECONDS", 0, "jobs.E001", "JOBS_LEASE_SECONDS"),
        ("JOBS_KEEP_COMPLETED_DAYS", "7", "jobs.E001", "JOBS_KEEP_COMPLETED_DAYS"),
        ("JOBS_KEEP_FAILED_DAYS", float("nan"), "jobs.E001", "JOBS_KEEP_FAILED_DAYS"),
        ("JOBS_AUTO_PRUNE", "false", "jobs.E001", "JOBS_AUTO_PRUNE"),
        ("JOBS_MODULES", [handlers], "jobs.E001", "JOBS_MODULES"),
        ("JOBS_MIDDLEWARE", None, "jobs.E001", "JOBS_MIDDLEWARE"),
        ("JOBS_MIDDLEWARE", ["shop.Tracing"], "jobs.E001", "shop.Tracing"),
        ("JOBS_HANDLER_CONNECTIONS", 2.5, "jobs.E001", "JOBS_HANDLER_CONNECTIONS"),
        ("JOBS_MAX_MEMORY_GROWTH_MB", -1, "jobs.E001", "JOBS_MAX_MEMORY_GROWTH_MB"),
        ("USE_TZ", False, "jobs.E004", "USE_TZ"),
        ("RQ", {}, "jobs.E006", "jobs.worker.rq.Worker"),
        ("RQ", {"WORKER_CLASS": "rq.SimpleWorker"}, "jobs.E006", "jobs.worker.rq.Worker"),
        ("RQ", {"JOB_CLASS": "rq.job.Job"}, "jobs.W006", "jobs.worker.rq.Job"),
        ("RQ_QUEUES", {"low": {"QUEUE_CLASS": "rq.Queue"}}, "jobs.W006", 'RQ_QUEUES["low"]["QUEUE_CLASS"]'),
        ("JOBS_MODULES", ["no_such_module"], "jobs.E007", "no_such_module"),
        ("DATABASE_ROUTERS", [Elsewhere("jobs")], "jobs.E008", "default database"),
        ("DATABASE_ROUTERS", [NeverMigrated("jobs")], "jobs.E008", "default database"),
        ("DATABASE_ROUTERS", [Elsewhere("auth")], "jobs.E009", "auth.User"),
        ("DATABASE_ROUTERS", [NeverMigrated("auth")], "jobs.E009", "auth.User"),
        ("ROOT_URLCONF", __name__, "jobs.W001", 'include("jobs.urls")'),
        ("RQ_QUEUES", {"default": {"URL": "redis://127.0.0.1"}}, "jobs.W003", "RQ_QUEUES"),
    ],
)
def test_what_is_wrong_is_named(settings, name, value, code, mention):
    setattr(settings, name, value)
    assert mention in problems()[code]


@pytest.mark.parametrize(("app", "code"), [("contenttypes", "jobs.E005"), ("staticfiles", "jobs.W005")])
def test_a_missing_app_is_named(monkeypatch, app, code):
    monkeypatch.setattr(apps, "is_installed", lambda name: name != f"django.contrib.{app}")
    found = {message.id: message.msg for message in checks.check_settings() + checks.check_project()}
    assert app in found[code]


@pytest.mark.sqlite
def test_stock_sqlite_settings_get_advice_before_deployment(monkeypatch):
    assert checks.check_sqlite() == []
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {})
    assert "IMMEDIATE" in problems(include_deployment_checks=True)["jobs.W004"]


@pytest.mark.sqlite
def test_sqlite_must_keep_its_times_in_utc(monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "TIME_ZONE", "Europe/Paris")
    assert "DATABASES" in problems(tags=[checks.QUICK])["jobs.E004"]


def test_a_router_may_send_reads_to_a_replica(settings):
    settings.DATABASE_ROUTERS = [Replica()]
    assert problems() == {}


@pytest.mark.postgres
def test_a_driver_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr("psycopg.__version__", "3.1.19")
    assert "newer psycopg than 3.1.19" in problems()["jobs.E010"]


def test_subclasses_of_our_rq_classes_will_do(settings):
    settings.RQ = {"WORKER_CLASS": OwnWorker, "QUEUE_CLASS": f"{__name__}.OwnQueue", "JOB_CLASS": Job}
    assert problems() == {}


def test_the_urls_may_sit_under_any_prefix(settings, monkeypatch):
    monkeypatch.setitem(globals(), "urlpatterns", [path("a/", include([path("b/", include("jobs.urls"))]))])
    settings.ROOT_URLCONF = __name__
    assert checks.check_urls() == []


def test_an_unsupported_database_is_named(monkeypatch):
    monkeypatch.setattr(connection, "get_database_version", lambda: (3, 0))
    assert "or later" in checks.check_database(databases=["default"])[0].msg
    monkeypatch.setattr(connection, "vendor", "mysql")
    assert "PostgreSQL or SQLite" in problems(tags=[checks.QUICK])["jobs.E002"]
