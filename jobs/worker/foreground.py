"""`jobs run`: one job, in this process and on this terminal."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from uuid import UUID

from jobs import middleware
from jobs.core.conf import setting
from jobs.core.work import Batch, Outcome, Report
from jobs.declaring.registry import registry
from jobs.engine import leases
from jobs.engine.claiming.one_job import claim_job
from jobs.engine.operate import Actor
from jobs.engine.settle import settle
from jobs.errors import NotFound, Stopped
from jobs.models import Attempt, Job
from jobs.worker.announce import announce
from jobs.worker.database import Database
from jobs.worker.inline import InlineAttempt
from jobs.worker.journal import JournalReader, JournalWriter
from jobs.worker.leasing import REVOKED_SECONDS
from jobs.worker.messages import Note
from jobs.worker.processes import fork, worker_name
from jobs.worker.records import AttemptRecord
from jobs.worker.running import databases
from jobs.worker.running.executor import STOP_SIGNAL


def run_here(job_id: UUID, actor: Actor, on_failure: Callable[[BaseException], None]) -> Outcome:
    """`on_failure` is called before the outcome is stored, while the job is still leased."""
    if not (name := Job.objects.filter(id=job_id).values_list("handler", flat=True).first()):
        raise NotFound(f"No job has the id {job_id}.")
    registry.load()
    for find in registry.finders if name not in registry.handlers else ():
        find(name)
    if not Job.objects.filter(id=job_id, rq_job_id__isnull=False).exists():  # The claim refuses those.
        registry.get(name)
    batch = claim_job(job_id, worker_name(), actor)
    [work] = batch.work
    with _leased(batch) as on_note:
        databases.watch()
        inline = InlineAttempt(batch, work, on_note, owns_the_process=True)
        with _stopping_on_signal(inline):
            outcome = inline.run()
        if inline.attempt.error:
            with suppress(KeyboardInterrupt):
                on_failure(inline.attempt.error)
        # On SQLite, the handler's own transaction may have kept the lease from being renewed.
        if leases.renew([batch]) or leases.revoked([batch]):
            outcome.kind = Attempt.STOPPED
        while (settled := settle([Report(batch, work, outcome)], registry.handler_limits())).deferred:
            sleep(0.05)
    announce(settled.ended)
    middleware.flush()
    return outcome


@contextmanager
def _stopping_on_signal(inline: InlineAttempt) -> Iterator[None]:
    def stop(*_: object) -> None:
        if inline.is_in_handler and not inline.attempt.is_stopping:
            inline.attempt.is_stopping = True
            raise Stopped

    signal.signal(STOP_SIGNAL, stop)
    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _leased(batch: Batch) -> Iterator[Callable[[Note], None]]:
    """Another process renews the lease, so it holds through a debugger's pause, or Ctrl-Z."""
    journal, runner = JournalReader(), os.getpid()
    keeper = fork(lambda: _keep(batch, journal, runner))
    try:
        yield JournalWriter(*journal.far_ends).write
    finally:
        keeper.kill()
        keeper.join()


def _keep(batch: Batch, journal: JournalReader, runner: int) -> None:
    os.setpgrp()
    database, [work] = Database(), batch.work
    record = AttemptRecord(work)
    record.is_shown = True
    lease_seconds = setting("JOBS_LEASE_SECONDS")
    lease_ends, renew_at = batch.origin + lease_seconds, 0.0
    while os.getppid() == runner:
        for entry in journal.read():
            if isinstance(entry, Note):
                record.add(entry)
        if (now := monotonic()) >= renew_at:
            renew_at, is_revoked = now + min(REVOKED_SECONDS, lease_seconds / 4), False
            with database.tolerated("renew the lease"):
                if not (is_revoked := bool(leases.renew([batch]))):
                    lease_ends = now + lease_seconds
                    is_revoked = bool(leases.revoked([batch]))
                if not record.is_shown:
                    so_far = record.fill(Outcome(Attempt.RUNNING, 0, now - batch.origin))
                    leases.show_progress([Report(batch, work, so_far)])
                    record.is_shown = True
            # On SQLite the handler itself may hold the lock, and then nobody can take the lease.
            if is_revoked or monotonic() > max(lease_ends, database.locked_at + 1):
                os.kill(runner, STOP_SIGNAL)
        sleep(0.02)
