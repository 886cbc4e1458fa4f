import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from jobs.core.conf import DEFAULTS
from jobs.declaring.registry import registry
from jobs.site import environment, private
from jobs.site.queues import Queues
from tests.cli import handlers
from tests.support.site import ROOT


def database(monkeypatch, url):
    monkeypatch.setenv("DATABASE_URL", url)
    return environment.database(Path("/data"))


@pytest.mark.parametrize(("name", "default"), DEFAULTS.items())
def test_the_site_reads_and_documents_each_setting_with_the_apps_default(settings, name, default):
    assert getattr(settings, name) == ([] if default == () else default)
    assert f"| `{name}` |" in (ROOT / "docs/settings.md").read_text()


def test_a_blank_variable_is_unset(monkeypatch):
    assert database(monkeypatch, " ")["NAME"] == "/data/jobs.sqlite3"


def test_postgres_keeps_and_checks_connections_and_prepares_statements(monkeypatch):
    config = database(monkeypatch, "postgres://me:p%40ss@db:6432/jobs?sslmode=require")
    assert (config["PASSWORD"], config["CONN_HEALTH_CHECKS"]) == ("p@ss", True)
    assert config["CONN_MAX_AGE"] > 0
    assert (config["OPTIONS"]["prepare_threshold"], config["OPTIONS"]["sslmode"]) == (1, "require")


def test_the_url_can_suit_an_old_pooler(monkeypatch):
    config = database(monkeypatch, "postgres://db/jobs?prepare_threshold=off&conn_max_age=0")
    assert (config["OPTIONS"]["prepare_threshold"], config["CONN_MAX_AGE"]) == (None, 0)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@db/jobs",
        "hunter2",
        "postgres://me:hunter2@db:port/jobs",
        "postgres://me:hunter2@db/",
        "postgres://me:hunter2@db/jobs?prepare_threshold=maybe",
        "sqlite://:memory:",
    ],
)
def test_a_bad_url_is_refused_without_quoting_it(monkeypatch, url):
    with pytest.raises(ImproperlyConfigured, match="DATABASE_URL") as refusal:
        database(monkeypatch, url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "value"),
    [("JOBS_AUTO_PRUNE", "ture"), ("JOBS_LEASE_SECONDS", "30s"), ("JOBS_KEEP_FAILED_DAYS", "-1")],
)
def test_a_bad_value_stops_a_command_by_name(empty_site, name, value):
    result = empty_site.run("jobs", "prune", check=False, **{name: value})
    assert result.returncode == 1
    assert f"{name} must be" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.once
def test_middleware_comes_from_the_environment_and_is_checked(empty_site):
    result = empty_site.run("jobs", "list", check=False, JOBS_MIDDLEWARE="shop.First, shop.Second")
    assert "JOBS_MIDDLEWARE names 'shop.First'" in result.stderr


@pytest.mark.once
def test_the_settings_can_be_extended(empty_site):
    (empty_site.folder / "mine.py").write_text("from jobs.site.settings import *\nTIME_ZONE = 'Asia/Tokyo'")
    assert "TIME_ZONE = 'Asia/Tokyo'" in empty_site.run("diffsettings", "--settings", "mine").stdout


def test_racing_starts_agree_on_one_private_secret(tmp_path):
    path = tmp_path / "var" / "secret_key"
    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(private.secret, [path] * 8))
    assert len(key) >= 50
    assert list(path.parent.iterdir()) == [path]
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


@pytest.mark.sqlite
def test_sqlite_is_private_and_durable(db):
    with connection.cursor() as cursor:
        modes = [cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    assert modes == ["wal", 2]
    assert stat.S_IMODE(Path(connection.settings_dict["NAME"]).stat().st_mode) == 0o600


def test_rq_is_offered_declared_queues_and_any_valid_name():
    queues = Queues("redis://127.0.0.1/0")
    assert {"default", handlers.add.queue, *registry.queues()} == set(queues)
    assert queues["chosen_later"] == {"URL": "redis://127.0.0.1/0"}
    assert "low-priority" in queues
    assert "two\nlines" not in queues
    assert dict(Queues("")) == {}


@pytest.mark.once
def test_rqworker_without_redis_says_so_in_one_line(empty_site):
    result = empty_site.run("rqworker", "default", check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "set REDIS_URL" in result.stderr
