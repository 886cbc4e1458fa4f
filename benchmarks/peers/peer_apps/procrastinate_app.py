"""Procrastinate: psycopg 3, async handler."""

import atexit

import procrastinate

from . import DATABASE_URL, ledger, scalar

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=DATABASE_URL))


@app.task(name="noop")
async def noop(payload):
    ledger.record(payload)


def setup():
    app.open()
    atexit.register(app.close)
    app.schema_manager.apply_schema()


def enqueue_each(payloads):
    for payload in payloads:
        noop.defer(payload=payload)


def enqueue_bulk(payloads):
    noop.batch_defer(*({"payload": payload} for payload in payloads))


def worker_commands(count):
    command = ["-m", "procrastinate", "--app", f"{__name__}.app", "--log-level", "warning", "worker"]
    return [command] * count


def unfinished():
    return scalar("SELECT count(*) FROM procrastinate_jobs WHERE status IN ('todo', 'doing')")


def history():
    return scalar("SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'")
