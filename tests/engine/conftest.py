from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from jobs.db import sql
from jobs.declaring.registry import registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Each test declares the jobs that it needs."""
    monkeypatch.setattr(registry, "handlers", {})
    monkeypatch.setattr(registry, "recurring", {})


@pytest.fixture
def clock(monkeypatch):
    """`clock("2031-01-01T03:00")` sets the time that the engine's transactions see, in UTC."""
    atomic = sql.atomic

    def set_clock(text):
        now = datetime.fromisoformat(text).replace(tzinfo=UTC)

        @contextmanager
        def at_that_time(*args, **kwargs):
            with atomic(*args, **kwargs):
                yield now

        monkeypatch.setattr(sql, "atomic", at_that_time)
        return now

    return set_clock
