"""The errors that 0.1.0 stored are masked for viewers, and stay whole for operators."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from jobs import current, job, searching
from jobs.declaring.registry import registry
from jobs.masking import MASK
from jobs.models import Attempt, Job, JobText, WorkItem
from jobs.models.text import QUERY_START
from jobs.stats import counts
from jobs.testing import run_jobs
from jobs_lucene.entries import document_entries

migration = import_module("jobs.migrations.0006_mask_stored_errors")


@pytest.fixture
def sign_in(db, monkeypatch):
    monkeypatch.setattr(registry, "handlers", {})
    monkeypatch.setattr(migration, "ROWS_AT_ONCE", 2)

    @job(name="sign_in", max_attempts=1)
    def sign_in(user, password=None):
        if password is None:
            current().spawn(user, "swordfish")
        else:
            raise ValueError(f"{user} was refused with {password}")

    return sign_in


def migrate_as_stored_by_the_old_release():
    for rows in (Job.objects, WorkItem.stored, Attempt.objects):
        rows.update(masked_error=None)
    for id, error in Job.objects.values_list("id", "error"):
        Job.objects.filter(id=id).update(
            secret_args=None, error_text=error and error.lower(), error_kind=error
        )
    apps = MigrationLoader(None).project_state().apps
    for operation in migration.Migration.operations:
        operation.code(apps, SimpleNamespace(connection=connection))


def stored_errors(column):
    tables = (Job.objects, WorkItem.objects, Attempt.objects)
    return [error for rows in tables for error in rows.exclude(error=None).values_list(column, flat=True)]


@pytest.mark.parametrize(("is_declared", "user"), [(True, "ann"), (False, MASK)])
def test_stored_errors_are_masked(sign_in, is_declared, user):
    for _ in range(4):
        sign_in.enqueue("ann", "swordfish")
    sign_in.enqueue("ann")
    run_jobs()
    if not is_declared:
        registry.handlers.clear()
    migrate_as_stored_by_the_old_release()

    assert stored_errors("error") == ["ValueError: ann was refused with swordfish"] * 15
    assert stored_errors("masked_error") == [f"ValueError: {user} was refused with {MASK}"] * 15
    assert [searching.parse_jobs(f"error:{word}").count() for word in ("swordfish", "refused")] == [0, 5]
    [group] = counts.failure_groups()
    assert group.jobs == 5 and "swordfish" not in group.error_kind


def test_a_stored_error_that_quotes_its_query_is_masked(sign_in):
    sign_in.using(query={"api_key": "was refused"}).enqueue("ann", "swordfish")
    run_jobs()
    migrate_as_stored_by_the_old_release()
    assert stored_errors("masked_error") == [f"ValueError: ann {MASK} with {MASK}"] * 3


def test_a_secret_in_a_stored_query_can_no_longer_be_searched(sign_in):
    query = {"topic": "cats", "api_key": "swordfish"}
    made = sign_in.using(query=query, label="spring").enqueue("ann")
    old = JobText.objects.get().text.replace(QUERY_START, QUERY_START + document_entries(query))
    JobText.objects.update(text=old)
    assert searching.parse_jobs("swordfish").count() == 1
    migrate_as_stored_by_the_old_release()
    assert [searching.parse_jobs(word).count() for word in ("swordfish", "cats", "spring")] == [0, 1, 1]
    assert Job.objects.get(id=made.id).query == query
