import os
import shutil
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.db import connection

from tests.support.servers import Redis
from tests.support.site import Site


def pytest_collection_modifyitems(config, items):
    other_database = "postgres" if connection.vendor == "sqlite" else "sqlite"
    deselected = [item for item in items if item.get_closest_marker(other_database)]
    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if not item.get_closest_marker(other_database)]


def pytest_unconfigure():
    shutil.rmtree(settings.JOBS_DATA_DIR)


@pytest.fixture
def database_url(transactional_db):
    """The test database, as another process would name it."""
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        return f"sqlite:///{name}"
    return urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{name}").geturl()


@pytest.fixture
def site(transactional_db, database_url, empty_site):
    """Real processes on the test database. They share the secret key, so `force_login` sessions hold."""
    empty_site.env["JOBS_DATA_DIR"] = settings.JOBS_DATA_DIR
    if connection.vendor != "sqlite":
        empty_site.env["DATABASE_URL"] = database_url
    yield empty_site
    empty_site.close()  # before the database is flushed


@pytest.fixture
def empty_site(tmp_path):
    """Real processes on a new installation: an embedded database that is not even migrated."""
    with Site(tmp_path) as site:
        yield site
    for process in site.processes:
        print(f"--- {' '.join(process.args[2:])} (pid {process.pid})\n{process.log[-20_000:]}")


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis."""
    redis_server.start()
    redis_server.flush()
    return redis_server.url
