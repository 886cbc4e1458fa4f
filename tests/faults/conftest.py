import os
import zlib

import pytest
from django.db import connection

from tests.faults.fleet import WAYS, Fleet
from tests.faults.ledger import Ledger


@pytest.fixture
def way(request):
    """Each test gets one way to run workers on SQLite and another on PostgreSQL, unless WAY names one."""
    turn = zlib.crc32(request.node.name.encode()) + (connection.vendor == "postgresql")
    return os.environ.get("WAY") or WAYS[turn % len(WAYS)]


@pytest.fixture
def fleet(site, way, redis_url):
    site.env["JOBS_MODULES"] = "tests.faults.handlers"
    return Fleet(site, way, redis_url)


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)
