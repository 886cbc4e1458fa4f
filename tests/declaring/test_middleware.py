import asyncio
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date

import pytest
from django.core.exceptions import ImproperlyConfigured

from jobs import current, job, middleware
from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.testing import run_jobs

pytestmark = [pytest.mark.django_db, pytest.mark.once]
tenant = ContextVar("tenant", default=None)
events = []


class Tenant:
    def enqueue(self, metadata):
        metadata["tenant"] = tenant.get()

    @contextmanager
    def run(self, current):
        events.append("enter")
        token = tenant.set(current.metadata["tenant"])
        try:
            yield
        except ValueError:
            events.append("saw the error")
            raise
        finally:
            tenant.reset(token)


class Inner:
    @contextmanager
    def run(self, current):
        events.append(f"inner {tenant.get()}")
        yield


@pytest.fixture(autouse=True)
def installed(settings, module):
    module("", "layers").__dict__.update(Tenant=Tenant, Inner=Inner)
    settings.JOBS_MIDDLEWARE = ["layers.Tenant", "layers.Inner"]
    events.clear()
    yield
    tenant.set(None)


@pytest.mark.parametrize("is_async", [False, True])
def test_metadata_goes_from_the_enqueue_to_the_attempt_and_on_to_what_it_spawns(is_async):
    def report(day: date, again=True):
        if again:
            handler.spawn(day, again=False)
        return [tenant.get(), current().metadata, day.year]

    async def areport(day: date, again=True):
        await asyncio.sleep(0)
        return report(day, again)

    handler = job(areport if is_async else report)
    tenant.set("acme")
    handler.enqueue(date(2030, 1, 2))
    tenant.set(None)
    run_jobs(raise_errors=True)
    assert [each.result for each in Job.objects.all()] == [["acme", {"tenant": "acme"}, 2030]] * 2
    assert events == ["enter", "inner acme"] * 2


def test_middleware_sees_the_handlers_exception():
    made = job(name="broken", max_attempts=1)(lambda: int("x")).enqueue()
    run_jobs()
    assert (made.state, events[-1]) == ("failed", "saw the error")


@pytest.mark.parametrize(
    ("value", "message"), [("x" * 20_000, "limit is 16 kB"), ({1}, "not JSON")], ids=["big", "set"]
)
def test_metadata_that_cannot_be_stored_is_refused(value, message):
    tenant.set(value)
    with pytest.raises(InvalidInput, match=message):
        job(name="any")(lambda: None).enqueue()
    assert not Job.objects.exists()


@pytest.mark.parametrize("path", ["layers.Missing", "nowhere.Layer", "builtins.object", Tenant])
def test_a_wrong_entry_is_named(path, settings):
    settings.JOBS_MIDDLEWARE = [path]
    with pytest.raises(ImproperlyConfigured, match="JOBS_MIDDLEWARE"):
        middleware.load()
