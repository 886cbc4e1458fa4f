"""The worker's side of its recorder: it starts and stops that process, and talks to it."""

import os
import secrets
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

import rq
from django_rq.jobs import get_job_class
from django_rq.queues import get_queue_class

from jobs.engine.rq.redis import Server, configured_queues
from jobs.engine.rq.snapshots import Snapshot
from jobs.worker.processes import fork
from jobs.worker.rq import delivery
from jobs.worker.rq.job import Job
from jobs.worker.rq.messages import Answer, Changes, Line, Message
from jobs.worker.rq.opening import Opener
from jobs.worker.rq.queue import Queue
from jobs.worker.rq.recorder import EXIT_SECONDS, Recorder


class Link:
    _line: Line
    _process: BaseProcess

    def __init__(self, worker: rq.Worker) -> None:
        self.server = Server(worker.connection, worker.job_class)
        self.has_caught_up = False
        self.paused: set[str] = set()
        # RQ's scheduler, and processes that a job forks, have the line too. Only this one may use it.
        self.pid = os.getpid()
        self._worker_name = worker.name
        self._queues = worker.queue_names()
        self._opener = Opener(self.server, worker.serializer, self._queues)

    def __enter__(self) -> "Link":
        self._line = Line()
        others = [
            name for name in configured_queues() if name not in self._queues and self.server.holds(name)
        ]
        # With WORKER_CLASS alone, nothing would tell of changes to a waiting job, so it is not recorded.
        records_all = issubclass(get_job_class(), Job) or issubclass(get_queue_class(), Queue)
        take_in = [*self._queues, *others] if records_all else []
        # A successor has a name of its own, so that what the last one left unreported is seen to.
        name = f"{self._worker_name}:{secrets.token_hex(4)}"
        self._process = fork(Recorder(self._line, name, self._queues, self._opener, take_in).run)
        self._line.inlet.close()
        delivery.forward = self._forward
        return self

    def __exit__(self, *_: object) -> None:
        delivery.forward = None
        if os.getpid() == self.pid:
            self._line.close()
            self._process.join(EXIT_SECONDS)
            self._process.kill()
            self._process.join()

    def ask(self, message: Message) -> Answer | None:
        """For RQ's own process. None if the recorder is stuck."""
        if not self._process.is_alive():
            self.__exit__()
            self.__enter__()
        if answer := self._line.ask(message):
            self.has_caught_up = answer.has_caught_up
            self.paused = {self._queues[position] for position in answer.paused}
        return answer

    def send(self, message: Message) -> bool:
        return os.getpid() == self.pid and self._line.send(message)

    def _forward(self, snapshots: Sequence[Snapshot], are_new: bool) -> bool:
        if os.getpid() != self.pid:
            return False
        changes = Changes(list(snapshots))
        if not (self._line.ask(changes) if are_new else self._line.send(changes)):
            self.server.postpone(snapshots)
        return True
