"""Reads and writes the rows that make up the record of an RQ job."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from uuid import UUID

import msgspec

from jobs import masking
from jobs.core import values
from jobs.core.specs import Arguments
from jobs.core.states import ENDED, FAILED, RUNNING, SUCCEEDED
from jobs.core.work import MAX_ERROR, MAX_LOGS, MAX_TRACEBACK, Ending
from jobs.db import sql
from jobs.db.sql import Row, Rows
from jobs.engine import endings
from jobs.engine.job_errors import NO_ERROR, arguments_of, error_columns, masked
from jobs.engine.rq import states as rq_states
from jobs.engine.rq.snapshots import Call, Fields, Run, Snapshot, time_in
from jobs.engine.rq.states import Copy, Record
from jobs.models import Attempt, History, Job, JobText
from jobs.models.rq_job import RQJob
from jobs.models.text import search_text

UNEXPLAINED = "RQ marked the job as failed"
# The jobs that have succeeded (True) or failed.
Ended = dict[UUID, bool]
RQ_ITSELF = {"actor": "rq", "interface": "worker"}


def lock(ids: Collection[UUID], snapshots: Iterable[Snapshot] = ()) -> dict[UUID, Record]:
    """The records that have these ids, with what is stored of the attempts that `snapshots` name."""
    listed, param = sql.id_list(ids)
    among = sql.any_of(listed)
    times = ", ".join(sql.time(name) for name in ("stored_started", "finished", "preferred_start_time"))
    jobs = sql.select(
        # Its id, and then the fields of Record from `rq_id` to `due`.
        tuple[UUID, str, str, str, str, int, int, datetime | None, datetime | None, datetime],
        f"""SELECT id, rq_job_id, queue, handler, stored_state, stored_attempts, max_attempts, {times}
        FROM jobs_job WHERE id {among} AND rq_job_id IS NOT NULL ORDER BY id {sql.for_update()}""",
        [param],
    )
    if not jobs:
        return {}
    names = Copy.__struct_fields__
    statement = f"SELECT {', '.join(names)} FROM jobs_rqjob WHERE id {among} ORDER BY id {sql.for_update()}"
    rows = [dict(zip(names, row, strict=True)) for row in sql.run(statement, [param])]
    rows = [row | {"fields": msgspec.json.decode(row["fields"], type=Fields)} for row in rows]
    copies = {copy.id: copy for copy in msgspec.convert(rows, list[Copy], strict=False)}
    # A job that was imported has no copy, and so no server.
    records = {job[0]: Record(copies.get(job[0]) or Copy(job[0], "", {}), *job[1:]) for job in jobs}

    named, named_param = sql.id_list(
        [rq_states.attempt_id(each.id, each.run) for each in snapshots if each.run]
    )
    statement = f"""
        SELECT job_id, id, outcome, number FROM jobs_attempt
        WHERE job_id {among} AND (outcome = 'running' OR id IN ({named}))
    """
    for job_id, id, outcome, number in sql.select(
        tuple[UUID, UUID, str, int], statement, [param, named_param]
    ):
        if job_id in records:
            records[job_id].known[id] = outcome, number
            records[job_id].stored.add(id)
    return records


def remember(records: Iterable[Record]) -> dict[UUID, tuple[Row, Row]]:
    """For `write`, which stores only what differs from this."""
    return {record.id: (_job_row(record), _copy_row(record.copy)) for record in records}


def write(records: Collection[Record], before: dict[UUID, tuple[Row, Row]], now: datetime) -> Ended:
    calls = arguments_of([record.id for record in records if _has_error(record)])
    calls |= {record.id: _arguments(record.call) for record in records if record.call}
    moved, edited, copies, adopted, events = [], [], [], [], []
    ended: list[Record] = []
    for record in records:
        job_before, copy_before = before[record.id]
        changes = _differences(_job_row(record), job_before) | _payload(record, calls) | _names(record)
        if "stored_state" in changes or (record.is_revived and record.state in ENDED):
            moved.append({"id": record.id, "stored_state": record.state} | changes)
            if record.state in (SUCCEEDED, FAILED):
                ended.append(record)
            if record.event:
                events.append({"job_id": record.id, "action": record.event[0], "note": record.event[1]})
            if record.state == FAILED and not record.last_run:
                moved[-1] |= error_columns(UNEXPLAINED, None)
        elif changes:
            edited.append({"id": record.id} | changes)
        if not copy_before["server"]:
            adopted += [_copy_row(record.copy)] if record.copy.server else []
        elif changes := _differences(_copy_row(record.copy), copy_before):
            copies.append({"id": record.id} | changes)
    sql.update(RQJob, copies)
    sql.insert(Rows(RQJob, adopted), Rows(History, events, RQ_ITSELF | {"at": now}))
    _write_attempts(records, calls)
    sql.update(Job, edited, {"updated": now})
    if moved:
        endings.store(moved, now, [_ending(record) for record in ended])
    return {record.id: record.state == SUCCEEDED for record in ended}


def _ending(record: Record) -> Ending:
    ending = Ending(record.queue, record.handler, record.state == SUCCEEDED)
    if (run := record.last_run) and run.finished:
        ending.run_seconds = max((run.finished - run.started).total_seconds(), 0)
        if record.due:
            ending.wait_seconds = max((run.started - record.due).total_seconds(), 0)
    return ending


def insert(records: Sequence[Record], now: datetime, as_running: Collection[UUID] = ()) -> None:
    jobs, texts = [], []
    for record in records:
        created = time_in(record.copy.fields, "created_at")
        timeout = float(record.copy.fields.get("timeout") or 0)
        row = (
            {"id": record.id, "rq_job_id": record.rq_id, "metadata": None} | _job_row(record) | _names(record)
        )
        row["created"] = row["schedule_time"] = created
        row["preferred_start_time"] = record.due = record.due or created
        row["timeout"] = timeout if timeout > 0 else None
        if record.id in as_running:
            row["stored_state"] = RUNNING
        jobs.append(row)
        if row["label"]:
            texts.append({"job_id": record.id, "text": search_text(row)})
    shared = {"updated": now, "execution": 1, "single_item": True}
    copies = [_copy_row(record.copy) for record in records]
    sql.insert(Rows(Job, jobs, shared), Rows(RQJob, copies), Rows(JobText, texts))


def _job_row(record: Record) -> Row:
    return {
        "stored_state": record.state,
        "queue": record.queue,
        "stored_attempts": record.attempts,
        "max_attempts": max(record.max_attempts, record.attempts),
        "stored_started": record.started,
        "finished": record.finished,
        "preferred_start_time": record.due,
    }


def _copy_row(copy: Copy) -> Row:
    return msgspec.structs.asdict(copy) | {"fields": sql.to_json(copy.fields)}


def _differences(row: Row, before: Row) -> Row:
    return {name: value for name, value in row.items() if value != before[name]}


def _names(record: Record) -> Row:
    """The columns that say what is called, and with what."""
    row: Row = {} if record.meta is None else {"metadata": _json(record.meta or None)}
    if call := record.call:
        row |= {
            "handler": record.handler,
            "args": _json(call.args or None),
            "kwargs": _json(call.kwargs or None),
            "secret_args": _json(call.secret_args),
            "label": call.label and masking.hide_secrets(call.label, [_arguments(call)])[: values.MAX_TEXT],
        }
    return row


def _payload(record: Record, calls: dict[UUID, Arguments]) -> Row:
    """The columns that say how the latest attempt went."""
    row: Row = NO_ERROR | {"result": None} if record.is_revived else {}
    if workers := [run.worker for run, _ in record.runs.values() if run.worker]:
        row["worker"] = workers[-1]
    if (run := record.last_run) and run.outcome == Attempt.SUCCEEDED:
        row |= NO_ERROR | {"result": _json(run.result)}
    elif run and run.error:
        row |= error_columns(*_errors(run, calls[record.id]))
    return row


def _has_error(record: Record) -> bool:
    return any(run.error for run, _ in record.runs.values())


def _errors(run: Run, call: Arguments) -> tuple[str, str | None]:
    """It is masked before it is cut, or half a secret might be left."""
    error = run.error or ""
    hidden = masked(run.masked_error or error, [call]) or run.masked_error
    return values.storable(error, MAX_ERROR), hidden and values.storable(hidden, MAX_ERROR)


def _arguments(call: Call) -> Arguments:
    return Arguments(call.args, call.kwargs, call.secret_args)


def _write_attempts(records: Collection[Record], calls: dict[UUID, Arguments]) -> None:
    new, changed = [], []
    for record in records:
        for id, (run, number) in record.runs.items():
            row: Row = {"id": id, "outcome": run.outcome, "finished": run.finished}
            error, masked_error = _errors(run, calls[record.id]) if run.error else (None, None)
            texts = {
                "error": error,
                "masked_error": masked_error,
                "traceback": run.traceback and values.storable(run.traceback, MAX_TRACEBACK),
                "logs": run.logs and values.storable(run.logs, 2 * MAX_LOGS),
            }
            if id in record.stored:
                if run.worker and run.outcome != Attempt.STOPPED:
                    row |= {"worker": run.worker, "started": run.started}
                # An account that has no log leaves the one that was stored while the job ran.
                changed.append(row | {name: text for name, text in texts.items() if text or name != "logs"})
            else:
                place = {"job_id": record.id, "work_item_id": record.id, "number": number}
                new.append(row | texts | place | {"worker": run.worker, "started": run.started})
    sql.insert(Rows(Attempt, new))
    sql.update(Attempt, changed)


def _json(value: object) -> str | None:
    return None if value is None else sql.to_json(value)
