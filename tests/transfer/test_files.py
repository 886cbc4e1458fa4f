"""Files as people save them load as the clean one does, or are refused by line."""

import gzip
import json
import re
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.transfer import files, importing
from tests.transfer.helpers import as_lines, exported, imported, parsed, wipe

pytestmark = pytest.mark.django_db
JOB = {
    "type": "job",
    "job_id": "574930f5-b7af-4601-bfe4-47d77997fe8d",
    "state": "succeeded",
    "data_source": "rss",
    "job_type": "oneTime",
    "priority": "high",
    "label": "Café",
    "max_documents": 100,
    "timeout": 2.5,
    "backoff": [1, 60],
    "secret_args": [1],
    "created": "2024-12-13T12:50:00Z",
}
ITEM = {
    "type": "work_item",
    "work_item_id": "5f1d354b-3999-4b75-83dc-dc16a24fe166",
    "job_id": JOB["job_id"],
    "state": "completed",
}
OTHER = JOB | {"job_id": "00000000-0000-0000-0000-000000000002"}
CLEAN = as_lines([JOB, ITEM])


def changed(**keys):
    return as_lines([JOB | keys, ITEM])


def response(*records, **options):
    return json.dumps({"start": 0, "count": len(records), "records": records}, **options).encode()


VARIANTS = {
    "byte order mark": b"\xef\xbb\xbf" + CLEAN,
    "joined files with marks": b"".join(b"\xef\xbb\xbf" + line for line in CLEAN.splitlines(True)),
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b" \t\n\n"),
    "no last newline": CLEAN.strip(),
    "repeated lines": CLEAN * 2,
    "letter case": changed(
        state="SUCCEEDED", job_type="OneTime", priority="High", job_id=JOB["job_id"].upper()
    ),
    "the other word for success": as_lines([JOB | {"state": "Completed"}, ITEM | {"state": "succeeded"}]),
    "offset": changed(created="2024-12-13T14:50:00.0000000+02:00"),
    "no offset": changed(created="2024-12-13 12:50"),
    "number as text": changed(max_documents="100", timeout="2.5", backoff=["1", "60"], secret_args=["1"]),
    "number with a point": changed(max_documents=100.0, secret_args=[1.0]),
    "unset keys": changed(finished="", error=None, tags=[], job_name=JOB["job_id"]),
    "no type": as_lines([JOB | {"type": None}, ITEM | {"type": None}]),
    "saved response": response(JOB, ITEM),
    "indented responses": b"\xef\xbb\xbf" + response(JOB, indent=2) + b"\r\n" + response(ITEM, indent=4),
    "responses a line each": response(JOB) + b"\n" + response(ITEM),
    "array": json.dumps([JOB, ITEM], indent=1).encode(),
    "indented records": (
        json.dumps({"ok": True, "job": JOB}, indent=2) + json.dumps(ITEM, indent=2)
    ).encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_loads_as_the_clean_file_does(name, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    imported(CLEAN)
    expected = exported()
    job, item = parsed(expected)
    assert job.items() >= JOB.items() and item.items() >= ITEM.items() and job["handler"] == "rss"
    wipe()
    imported(VARIANTS[name])
    assert exported() == expected


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (b'{"job_id": "57', "not JSON"),
        (b"job_id,state", "not JSON"),
        (b"42", "JSON object"),
        (b'{"label": "Caf\xe9"}', "UTF-8"),
        (b"[" * 100_000 + b"]", "not JSON"),
        (b'{"ok": false, "error": "No key"}', "saved error"),
        (OTHER | {"state": None}, "state is missing"),
        (OTHER | {"state": "done"}, "state must be one of"),
        (OTHER | {"type": "task"}, "type"),
        (OTHER | {"job_id": 7}, "UUID"),
        (OTHER | {"created": "01/02/2024"}, "created must be an ISO 8601"),
        (OTHER | {"created": 1734094200}, "created must be an ISO 8601"),
        (OTHER | {"created": "0001-01-01T00:00:00+05:00"}, "created is out of range"),
        (OTHER | {"max_documents": "1.234"}, "max_documents"),
        (OTHER | {"attempts": 2**40}, "attempts"),
        (OTHER | {"label": "\0"}, "label"),
        (OTHER | {"timeout": "n/a"}, "timeout"),
        (OTHER | {"secret_args": "all"}, "secret_args"),
        ({"type": "pause"}, "queue is missing"),
        (OTHER | {"tags": "a,b"}, "tags"),
        (OTHER | {"queue": "two\nlines"}, "printable"),
        (OTHER | {"args": ["x" * 2**20]}, "1 MB"),
        (OTHER | {"kwargs": [1]}, "kwargs"),
        (OTHER | {"job_type": "periodic"}, "schedule"),
        (OTHER | {"history": [{}]}, "in history, at is missing"),
        (ITEM | {"work_item_id": OTHER["job_id"], "job_id": OTHER["job_id"]}, "neither in the file nor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_nothing_is_stored(line, named, monkeypatch):
    monkeypatch.setattr(importing, "RECORDS_AT_ONCE", 1)
    with pytest.raises(InvalidInput, match=f"line 4: .*{named}"):
        imported(CLEAN + b"\n" + (line if isinstance(line, bytes) else as_lines([line])))
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (CLEAN.decode().encode("utf-16"), "line 1: this is not UTF-8"),
        (gzip.compress(CLEAN, mtime=0), "line 1: this is not UTF-8"),
        (b"\n" + response(JOB, indent=2).replace(b'"count"', b"count"), "line 4: this is not JSON"),
        (response(JOB, OTHER | {"state": "done"}, indent=2), "line 1, record 2: state"),
        (CLEAN + b" " * 2_000, "line 3: one line or document can have"),
    ],
    ids=["UTF-16", "gzip", "broken response", "bad record in a response", "long line"],
)
def test_a_bad_file_is_refused_with_its_cause(content, named, monkeypatch):
    monkeypatch.setattr(files, "MAX_CHARACTERS", 1_999)
    with pytest.raises(InvalidInput, match=named):
        imported(content)


def test_the_command_says_what_it_held_and_left_out(tmp_path, capsys):
    (path := tmp_path / "jobs.jsonl").write_bytes(
        CLEAN + as_lines([OTHER | {"state": "ready", "lable": "x"}, JOB])
    )
    call_command("jobs", "import", path)
    printed = capsys.readouterr()
    assert printed.out == "imported 2 jobs and 1 work items, skipped 1 records\n"
    assert "1 unfinished jobs are held" in printed.err and "left out: lable" in printed.err
    call_command("jobs", "export", "state:notReady")
    assert json.loads(capsys.readouterr().out)["job_id"] == OTHER["job_id"]
    with pytest.raises(CommandError, match="No such file"):
        call_command("jobs", "import", tmp_path / "missing.jsonl")


def test_the_manuals_example_file_loads():
    manual = (Path(__file__).parents[2] / "docs/export.md").read_text()
    result = imported(re.search(r"```jsonl\n(.*?)```", manual, re.S)[1].encode())
    assert (result.jobs, result.work_items, result.unknown_keys) == (1, 1, set())
    assert result.paused == ["mailers"]
