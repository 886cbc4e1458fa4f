"""Jobs that the engine stored, and their work items, are found by what their records say."""

import pytest

from jobs import records
from jobs.searching import parse_jobs, parse_work_items, quote
from jobs.testing import run_jobs
from tests.support import sample_jobs

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def history(monkeypatch):
    sample = sample_jobs.declare(monkeypatch)
    sample.broken.add(2)
    sample.echo.using(concurrency_key=7, unique_key="u").enqueue()
    first = sample.echo.enqueue()
    sample.echo.using(after=[first]).enqueue()
    sample.explode.enqueue()
    sample.collect.enqueue()
    run_jobs()
    sample.echo.using(delay=3600).enqueue()
    sample.echo.using(queue="busy").enqueue()
    sample.echo.using(queue="idle").enqueue()
    sample_jobs.start_one("busy")


SHARED = ("state", "error", "attempts", "created", "updated", "finished")


@pytest.mark.parametrize(
    ("parse", "fetch", "fields"),
    [
        (
            parse_jobs,
            records.jobs,
            (*SHARED, "queue", "handler", "started", "concurrency_key", "unique_key", "workflow_id"),
        ),
        (parse_work_items, records.work_items, (*SHARED, "actioned", "failure_count", "parent_work_item_id")),
    ],
    ids=["jobs", "work items"],
)
def test_each_field_finds_and_sorts_by_the_value_that_the_record_shows(parse, fetch, fields):
    ids = parse("").page().ids
    shown = dict(zip(ids, fetch(ids), strict=True))
    assert len({record.state for record in shown.values()}) >= 5
    for field in fields:
        values = {id: getattr(record, field) for id, record in shown.items()}
        for value in set(values.values()):
            typed = value.isoformat(timespec="microseconds") if hasattr(value, "isoformat") else str(value)
            found = parse(f"{field}:{'null' if value is None else quote(typed)}").page().ids
            assert set(found) == {id for id in ids if values[id] == value}, (field, value)
        ordered = [values[id] for id in parse("").page(field, descending=False).ids]
        keys = [value.lower() if isinstance(value, str) else value for value in ordered if value is not None]
        assert len(ordered) == len(ids) and keys == sorted(keys), field
