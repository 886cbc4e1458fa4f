import pytest

from tests.faults.conftest import ledger, way  # noqa: F401
from tests.faults.fleet import Fleet


@pytest.fixture
def fleet(site, way, redis_url):  # noqa: F811
    site.env["JOBS_MODULES"] = "tests.worker.handlers"
    return Fleet(site, way, redis_url)
