import pytest

from jobs.engine import operate
from tests.support import sample_jobs


@pytest.fixture
def sample(db, monkeypatch):
    monkeypatch.setattr(operate, "START_WITHIN_SECONDS", 0)
    return sample_jobs.declare(monkeypatch)
