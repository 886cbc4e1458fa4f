from typing import NamedTuple

import pytest

from jobs.management.commands.jobs import Command
from jobs.testing import run_jobs
from tests.cli import handlers


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [line.split("\t") for line in self.out.splitlines()]


@pytest.fixture
def cli(db, capsys, monkeypatch):
    """Runs `manage.py jobs` in this process, from its argument list to its exit status."""
    monkeypatch.setattr("django.core.management.base.connections.close_all", lambda: None)
    monkeypatch.delenv("DATABASE_URL", raising=False)

    def run(*arguments):
        capsys.readouterr()
        status = 0
        try:
            Command().run_from_argv(["manage.py", "jobs", *map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def failed_job(db):
    def make(message="boom", **options):
        job = handlers.break_with.using(**options).enqueue(message)
        run_jobs([job.queue])
        return job

    return make


@pytest.fixture
def completed_job(db):
    def make(**options):
        job = handlers.add.using(**options).enqueue(1, b=2)
        run_jobs([job.queue])
        return job

    return make
