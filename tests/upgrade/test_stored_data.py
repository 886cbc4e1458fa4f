"""What 0.1.0 stored, in a database or an export, opens whole and goes on running."""

import json
import os
import shutil
import sys
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.support.site import Site

PROGRAM = Path(__file__).parent / "program"
SECRET = "correct-horse-battery"
# What is left to run, and what must then have succeeded.
LEFT = ["requeued", "waiting", "urgent", "loose", "running", "half 2", "half 3"]
FINISHED = ["requeued", "waiting", "urgent", "loose", "running", "half-done"]


@contextmanager
def new_site(folder):
    """An installation with an empty database of the kind that the tests are running on."""
    shutil.copy(PROGRAM / "shop.py", folder)
    with ExitStack() as stack:
        url = None
        if server := os.environ.get("DATABASE_URL"):
            name = f"test_upgrade_{uuid.uuid4().hex[:12]}"
            admin = stack.enter_context(psycopg.connect(server, autocommit=True))
            admin.execute(f"CREATE DATABASE {name}")
            stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            url = urlsplit(server)._replace(path=f"/{name}").geturl()
        yield stack.enter_context(Site(folder, DATABASE_URL=url, JOBS_MODULES="shop"))


def run_script(site, name, **options):
    return site.run("shell", "-v0", "-c", (PROGRAM / name).read_text(), **options).stdout


def look(site, key, **options):
    return json.loads(run_script(site, "look.py", KEY=key, **options))


def work(site, **env):
    """Run a worker until nothing is left, and return what the handlers noted."""
    (site.folder / "ran").write_text("")
    site.run("jobs", "work", "--burst", **env)
    return Counter((site.folder / "ran").read_text().splitlines())


def differences(old, new, path=""):
    """Where `new` does not hold what `old` held. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(missing)"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif (old, type(old)) != (new, type(new)):
        yield f"{path}: {old!r} became {new!r}"


@pytest.fixture(scope="module")
def old(release, tmp_path_factory):
    """A site that 0.1.0 has filled, with what it showed and exported then."""
    with new_site(tmp_path_factory.mktemp("old")) as site:
        as_released = {"program": (sys.executable, release / "manage.py"), "JOBS_LEASE_SECONDS": 0.5}
        operator, viewer = run_script(site, "fill.py", **as_released).split()
        seen = look(site, operator, **as_released)
        assert len(seen["jobs"]) == 21
        seen["found"].pop("error:horse")  # 0.1.0 let a viewer search for a secret
        export = site.run("jobs", "export", **as_released).stdout
        yield SimpleNamespace(site=site, operator=operator, viewer=viewer, seen=seen, export=export)


def test_a_database_is_migrated_whole_and_goes_on_running(old):
    site, ids = old.site, {label: job["job_id"] for label, job in old.seen["jobs"].items()}
    assert "migrate" in site.run("jobs", "work", "--burst", check=False).stderr
    site.run("migrate")
    assert list(differences(old.seen, look(site, old.operator))) == []
    viewed = look(site, old.viewer)

    assert work(site) == Counter(LEFT)
    duplicate = site.run("jobs", "enqueue", "echo", '["again"]', "--unique-key=once").stdout
    assert duplicate.strip() == ids["held"]

    site.run("jobs", "resume", "backfill")
    site.run("jobs", "promote", *(ids[label] for label in ("delayed", "held", "retrying", "periodic")))
    site.run("jobs", "retry", *(ids[label] for label in ("failed", "failed-child", "discarded")))
    site.run("jobs", "requeue", ids["described"])
    covered = old.seen["jobs"]["periodic"]["covered_until"][:4]
    later = ["paused", "delayed", "held", "flaky 2", "logged in", "broken 2", "discarded", "described"]
    assert work(site, FIXED="1") == Counter([*later, f"collect from {covered}"])

    after = look(site, old.operator)
    jobs = after["jobs"]
    assert {label: job["state"] for label, job in jobs.items() if job["state"] != "succeeded"} == {
        "cancelled": "cancelled",
        "cancelled-while-running": "cancelled",
        "deleted": "deleted",
        "disabled": "disabled",
        "periodic": "scheduled",
    }
    assert jobs["described"]["result"] == old.seen["jobs"]["described"]["result"]
    assert jobs["loose"]["result"] == ["A-17", None]
    documents = [jobs[label]["document_count"] for label in ("half-done", "failed-child", "periodic")]
    assert documents == [40, 40, 2]
    assert after["dashboard"]["stats"]["completed"] == old.seen["dashboard"]["stats"]["completed"] + 15
    assert SECRET not in json.dumps(viewed)
    assert (viewed["found"]["error:horse"], viewed["found"]["error:refused"]) == ([], ["failed"])


def test_an_export_is_imported_whole_and_goes_on_running(old, tmp_path):
    with new_site(tmp_path) as site:
        site.run("migrate")
        site.run("jobs", "import", "-", "--resume", input=old.export)
        site.run("createsuperuser", "--no-input", "--username=operator", "--email=operator@example.com")
        key = site.run("apikey", "operator").stdout.strip()
        imported = look(site, key)["jobs"]

        ended = {label: job for label, job in old.seen["jobs"].items() if job["finished"]}
        del ended["cancelled-while-running"]  # its work item was still leased
        assert len(ended) == 9
        assert list(differences(ended, imported)) == []
        states = {label: job["state"] for label, job in old.seen["jobs"].items()}
        assert {label: job["state"] for label, job in imported.items()} == states

        assert work(site) == Counter([*LEFT, "paused"])  # a pause does not travel
        jobs = look(site, key)["jobs"]
        assert {jobs[label]["state"] for label in FINISHED} == {"succeeded"}
