import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from jobs import current, job, searching
from jobs.core.states import JOB_STATES
from jobs.db import sql
from jobs.engine.operate import act
from jobs.engine.pauses import pause
from jobs.engine.recurring import Declaration, declare
from jobs.models import Job
from jobs.stats import counts
from jobs.testing import run_jobs
from jobs.transfer import export_lines, exporting, importing
from tests.support.sample_jobs import TESTER, job_in
from tests.transfer.helpers import TABLES, exported, imported, parsed, wipe


def leaky(password):
    current().progress(1, 2, "half")
    raise ValueError(f"rejected {password}")


@pytest.fixture
def varied(sample):
    for state in set(JOB_STATES) - {"running"}:
        job_in(state, sample)
    awkward = {"z": 1, "a": ["\0", "\u2028\x85", "😀", 10**30, 0.1, ""], "": None}
    described = {"label": "Ünï", "tags": ["b", "a"], "query": awkward, "unique_key": "k", "priority": -3}
    sample.echo.using(**described, job_name="named", data_source="rss").enqueue(awkward, key=False)
    sample.broken.add(2)
    sample.collect.using(max_documents=1000, query="").enqueue()
    periodic = sample.collect.using(schedule="0 3 * * *", timezone="Europe/Paris").enqueue()
    declare([Declaration("nightly", "0 3 * * *", "UTC", sample.internal.fields)])
    for _ in range(2):
        act("promote", periodic.id, TESTER)
        run_jobs(["default", "collection"])
        sample.broken.clear()
    act("retry", job_in("failed", sample, "again").id, TESTER)
    run_jobs(["again"])
    stepping = job(name="stepping", queue="steps")(lambda: current().step("one", dict, a=[1.0]))
    first = stepping.using(timeout=5, backoff=[1, 2.5], max_attempts=9, concurrency_key="k").enqueue()
    run_jobs(["steps"])
    stepping.using(after=[first, stepping.using(concurrency_key="k").enqueue()], when="ended").enqueue()
    Job.objects.filter(id=first.id).update(metadata={"trace": "abc"}, spawned_by=periodic.id)
    job(name="leaky", queue="leaks")(leaky).enqueue("hunter2-secret")
    run_jobs(["leaks"])
    pause("steps", TESTER)
    sample.collect.using(query={"q": "cat"}).enqueue()
    run_jobs(["collection"], limit=2)


def stored_rows():
    # `claimed` matters only under a lease, and serial ids to nobody. A key's line is joined afresh.
    dropped = {"WorkItem": ["claimed", "turn"], "History": ["id"], "Dependency": ["id"], "Step": ["id"]}
    return {
        table.__name__: sorted(
            repr(row | dict.fromkeys(dropped.get(table.__name__, ()))) for row in table._base_manager.values()
        )
        for table in TABLES
    }


def test_export_then_import_gives_every_column_back(varied, monkeypatch):
    before, content, tallies = stored_rows(), exported(), counts.stored()
    assert all(before.values())
    assert {record["type"] for record in parsed(content)} == {"job", "work_item", "pause"}
    wipe()
    ever = counts.lifetime()
    monkeypatch.setattr(importing, "RECORDS_AT_ONCE", 3)
    result = imported(content, resume=True)
    assert (result.skipped, result.unknown_keys) == (0, set())
    assert stored_rows() == before and exported() == content
    assert (counts.stored(), counts.lifetime()) == (tallies, ever)

    again = imported(content)
    assert (again.jobs, again.work_items, again.skipped) == (0, 0, len(parsed(content)) - 1)
    assert stored_rows() == before


def test_the_order_of_the_lines_does_not_matter(varied, monkeypatch):
    monkeypatch.setattr(importing, "RECORDS_AT_ONCE", 5)
    content = exported()
    wipe()
    imported(b"\n".join(reversed(content.splitlines())), resume=True)
    assert exported() == content


def test_a_query_exports_its_jobs_with_their_work_items(varied):
    records = parsed(exported(searching.parse_jobs("query:cat").queryset()))
    assert [record["type"] for record in records] == ["job"] + ["work_item"] * 4
    assert exported(searching.parse_jobs("queue:nowhere").queryset()) == b""


@pytest.mark.django_db(transaction=True)
def test_an_export_is_one_moment_and_holds_up_no_writer(sample, monkeypatch):
    sample.echo.enqueue_many([()] * 3)
    monkeypatch.setattr(exporting, "JOBS_AT_ONCE", 1)
    before, chunks = exported(), export_lines(Job.objects.all())
    first = next(chunks)

    def meanwhile():
        sample.echo.enqueue()
        ran = run_jobs()
        connection.close()
        return ran

    with ThreadPoolExecutor() as elsewhere:
        assert elsewhere.submit(meanwhile).result(30) == 4
    assert first + b"".join(chunks) == before != exported()


@pytest.mark.once
@pytest.mark.postgres
def test_the_commands_carry_history_from_postgresql_to_sqlite_and_back(site, varied, tmp_path):
    embedded = {"DATABASE_URL": None, "JOBS_DATA_DIR": tmp_path / "embedded"}
    content = site.run("jobs", "export", PYTHONIOENCODING="ascii").stdout
    assert content.encode() == exported()
    site.run("migrate", **embedded)
    reply = site.run("jobs", "import", "-", "--resume", input=content, **embedded)
    assert reply.stdout.startswith(f"imported {Job.objects.count()} jobs and ")
    (tmp_path / "back.jsonl").write_text(site.run("jobs", "export", **embedded).stdout, "utf-8")
    wipe()
    site.run("jobs", "import", "back.jsonl", "--resume")
    assert exported() == content.encode()


@pytest.mark.sqlite
def test_no_statement_of_an_export_reads_a_whole_table(db):
    for table in vars(exporting.Tables()).values():
        for statement in (table.largest, table.statement):
            plan = [row[-1] for row in sql.run(f"EXPLAIN QUERY PLAN {statement}", ["[]"])]
            assert [step for step in plan if re.match("SCAN (?!json_each|jobs_lease)", step)] == []


def test_large_records_are_written_a_few_at_a_time(sample, monkeypatch):
    monkeypatch.setattr(exporting, "BYTES_AT_ONCE", 30_000)
    sample.echo.using(query="q" * 10_000).enqueue_many([()] * 20)
    assert max(map(len, export_lines(Job.objects.all()))) < 50_000
