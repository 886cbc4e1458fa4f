"""A project's tools for watching queries see ours."""

import pytest
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.test.utils import CaptureQueriesContext

from jobs import job
from jobs.testing import run_jobs

pytestmark = pytest.mark.django_db


def work_through_a_flow():
    task = job(name="task", rate="9/s")(lambda text: text)
    first = task.using(concurrency_key="k", unique_key="k").enqueue("100%")
    then = task.using(after=[first]).enqueue("%s")
    assert (run_jobs(), then.state, then.result) == (2, "succeeded", "%s")


def assert_has_our_statements(statements):
    for part in ("INSERT INTO jobs_job", "DELETE FROM jobs_workitem"):
        assert any(part in statement for statement in statements)


def test_captured_queries():
    with CaptureQueriesContext(connection) as captured:
        work_through_a_flow()
    assert_has_our_statements([query["sql"] for query in captured])


def test_an_execute_wrapper():
    seen = []
    with connection.execute_wrapper(lambda execute, sql, *rest: seen.append(sql) or execute(sql, *rest)):
        work_through_a_flow()
    assert_has_our_statements(seen)


def test_a_tracer_that_patches_djangos_cursor(monkeypatch):
    seen, execute = [], CursorWrapper.execute
    monkeypatch.setattr(
        CursorWrapper, "execute", lambda self, sql, *rest: seen.append(sql) or execute(self, sql, *rest)
    )
    work_through_a_flow()
    assert_has_our_statements(seen)


@pytest.mark.postgres
def test_a_tracer_that_replaces_the_drivers_cursor(monkeypatch):
    seen = []
    connection.ensure_connection()

    class Traced(connection.connection.cursor_factory):
        def execute(self, sql, *rest):
            seen.append(sql)
            return super().execute(sql, *rest)

    monkeypatch.setattr(connection.connection, "cursor_factory", Traced)
    work_through_a_flow()
    assert_has_our_statements(seen)
