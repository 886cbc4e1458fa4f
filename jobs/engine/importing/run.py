"""One import, from its first batch to its commit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import IntegrityError

from jobs.db import bulk, sql
from jobs.db.sql import Row, Rows
from jobs.engine import dependencies, endings
from jobs.engine.importing import arrivals, work_items
from jobs.engine.importing.scratch import Scratch
from jobs.engine.importing.shapes import ImportedJob, ImportedWorkItem
from jobs.engine.locks import lock_jobs
from jobs.errors import InvalidInput
from jobs.models import Attempt, Dependency, History, Job, JobText, PausedQueue, Step, WorkItem
from jobs.stats import counts

ANALYZE_PAST_ROWS = 10_000
MAX_PAUSES = 10_000


@dataclass
class Imported:
    jobs: int = 0
    work_items: int = 0
    # Records whose ids were here already, and work that would have changed a job that was.
    skipped: int = 0
    # Unfinished jobs that were waiting to run or running, and now wait to be promoted or enabled.
    held: int = 0
    # The queues that the file has paused.
    paused: list[str] = field(default_factory=list)
    unknown_keys: set[str] = field(default_factory=set)


class Import:
    """Takes batches of jobs and of work items in any order. Without `resume`, unfinished jobs arrive held."""

    def __init__(self, resume: bool, scratch: Scratch, now: datetime) -> None:
        self.resume = resume
        self.now = now
        self.totals = Imported()
        self._scratch = scratch
        self._pauses: dict[str, Row] = {}

    def prepare(self, job: ImportedJob) -> None:
        """Call for each job before adding it. Like `add_pause`, it runs no query, so any thread may."""
        arrivals.prepare(job, self.resume, self.now)

    def add_pause(self, pause: Row) -> None:
        self._pauses[pause["name"]] = {"at": self.now, "actor": "import", "interface": "command"} | pause
        if len(self._pauses) > MAX_PAUSES:
            raise InvalidInput(f"a file can pause at most {MAX_PAUSES:,} queues.")

    def add_jobs(self, batch: Sequence[ImportedJob], before_insert: Callable[[], object]) -> None:
        new = arrivals.new_jobs(batch)
        tables = arrivals.tables(new, self._scratch, self.now)
        before_insert()
        sql.insert(*tables)
        self.totals.jobs += len(new)
        self.totals.held += sum(job.held for job in new)
        self.totals.skipped += len(batch) - len(new)

    def add_work_items(self, batch: Sequence[ImportedWorkItem]) -> None:
        self._scratch.put_off(self._store_work_items(batch))

    def _store_work_items(self, batch: Sequence[ImportedWorkItem]) -> list[ImportedWorkItem]:
        stored, orphans = work_items.store(batch, self._scratch)
        self.totals.work_items += stored
        self.totals.skipped += len(batch) - stored - len(orphans)
        return orphans

    def finish(self) -> None:
        for early in self._scratch.early_items():
            for orphan in self._store_work_items(early):
                job_id = UUID(orphan.columns["job_id"])
                raise InvalidInput(
                    f"{orphan.place}: its job, {job_id}, is neither in the file nor in the database."
                )
        for ids in self._scratch.each("resumed"):
            work_items.give_work(ids, self.now)
        self._check_dependencies()
        for ids in self._scratch.each("followers"):
            self._link_followers(ids)
        for ids in self._scratch.each("waiting"):
            self._release(ids)
        # A file that is imported again must not pause a queue that someone has resumed since.
        if self.totals.jobs or not self.totals.skipped:
            sql.insert_new(PausedQueue, list(self._pauses.values()))
            self.totals.paused = sorted(self._pauses)

    def _check_dependencies(self) -> None:
        for ids in self._scratch.dependencies():
            jobs = lock_jobs(ids)
            if found := self._scratch.first_to_need(id for id in ids if id not in jobs):
                raise InvalidInput(
                    f"{found[0]}: it waits for job {found[1]}, which is neither in the file nor in the "
                    "database. Export the whole workflow, by its workflow_id."
                )
            if found := self._scratch.first_to_need(job.id for job in jobs.values() if job.schedule):
                raise InvalidInput(
                    f"{found[0]}: it waits for job {found[1]}, which is periodic and so never ends."
                )
            # The jobs here may have moved on from what the file says. The dependants are judged afterwards.
            dependencies.follow(jobs, ((job.id, job.state) for job in jobs.values()))
        if found := self._scratch.find_cycle():
            raise InvalidInput(
                f"{found[0]}: job {found[1]} depends on itself, through a cycle of dependencies."
            )

    def _link_followers(self, ids: Sequence[UUID]) -> None:
        followers = {job.id: (job.handler, str(job.unique_key)) for job in lock_jobs(ids).values()}
        lock_jobs(set(arrivals.key_holders(list(followers.values())).values()))
        holders = arrivals.key_holders(list(followers.values()))  # Again, since one may have ended meanwhile.
        leaders = {id: holders.get((*key, False)) for id, key in followers.items()}
        links = [{"job_id": id, "depends_on_id": leader} for id, leader in leaders.items() if leader]
        sql.insert(Rows(Dependency, links, {"position": Dependency.FOLLOWS, "outcome": Dependency.PENDING}))
        alone = [id for id, leader in leaders.items() if not leader]
        sql.update(Job, [{"id": id} for id in alone], {"is_follower": False})
        judged_later = self._scratch.among("waiting", [id.hex for id in alone])
        self._release([id for id in alone if id.hex not in judged_later])

    def _release(self, ids: Sequence[UUID]) -> None:
        verdicts = dependencies.judge(ids)
        if self.resume:
            endings.release(verdicts, self.now)
        else:
            self.totals.held += len(verdicts.run)


@contextmanager
def transaction(resume: bool) -> Iterator[Import]:
    """All that is added in the block is stored, or none of it."""
    try:
        with closing(Scratch()) as scratch, sql.atomic() as now:
            bulk.allow_pauses()
            sql.lock("jobs import")
            run = Import(resume, scratch, now)
            yield run
            run.finish()
    except InvalidInput as error:
        raise InvalidInput(f"Nothing was imported: {error}") from None
    except IntegrityError as error:  # Something took an id or a unique_key after it was checked.
        raise InvalidInput(f"Nothing was imported: {' '.join(str(error).split())}") from None
    counts.fold()
    if run.totals.jobs + run.totals.work_items > ANALYZE_PAST_ROWS:
        bulk.analyze([Job, JobText, WorkItem, Attempt, History, Dependency, Step])
