import io
import json

from jobs.db import sql
from jobs.models import (
    Attempt,
    Dependency,
    History,
    Job,
    JobText,
    KeyCheck,
    Lease,
    PausedQueue,
    Step,
    WorkItem,
)
from jobs.transfer import export_lines, import_file

TABLES = (Job, WorkItem, Attempt, History, JobText, Dependency, Step)


def exported(matches=None):
    return b"".join(export_lines(Job.objects.all() if matches is None else matches))


def parsed(content):
    return [json.loads(line) for line in content.splitlines()]


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def imported(content, resume=False):
    return import_file(io.BytesIO(content), resume)


def wipe():
    for table in (*TABLES, PausedQueue, Lease, KeyCheck):
        sql.run(f"DELETE FROM {table._meta.db_table}")


def move(resume, keep=lambda record: True):
    """Carry everything over to an empty database."""
    records = parsed(exported())
    wipe()
    return imported(as_lines(filter(keep, records)), resume)
