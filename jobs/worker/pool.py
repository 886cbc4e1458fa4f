"""`jobs work`: one supervisor, or several under a parent that replaces those that die."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from time import sleep

from jobs.core import values
from jobs.db.schema import require_current_schema
from jobs.declaring.registry import registry
from jobs.errors import NoJobsRegistered
from jobs.worker.logs import show_worker_log
from jobs.worker.outcomes import logger
from jobs.worker.processes import fork, on_stop_signal, stop_signals_blocked
from jobs.worker.supervisor import Supervisor


def work(queues: Collection[str] | None = None, processes: int = 1, burst: bool = False) -> int:
    """Run workers until they are told to stop. Returns the exit status."""
    served = [values.queue_name("queue", queue) for queue in queues or ()] or None
    registry.load()
    if not registry.handlers and not registry.finders:
        raise NoJobsRegistered
    require_current_schema()
    show_worker_log()

    def supervise() -> None:
        Supervisor(served, burst).run()

    if processes == 1:
        supervise()
        return 0

    workers: list[BaseProcess] = []
    stopping = False

    def pass_on(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for worker in workers:
            if worker.pid:
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, signal.SIGINT)

    on_stop_signal(pass_on)
    wanted = processes
    while True:
        with stop_signals_blocked():  # So that no worker is started unseen by `pass_on`.
            while not stopping and len(workers) < wanted:
                workers.append(fork(supervise))
        if not workers:
            return 0
        # A worker's own children hold its sentinel open, so the wait needs a timeout.
        wait([worker.sentinel for worker in workers], timeout=0.2)
        for ended in [worker for worker in workers if not worker.is_alive()]:
            workers.remove(ended)
            if ended.exitcode == 0 and burst:
                wanted -= 1
            elif not stopping:
                logger.warning(
                    "Worker process %s ended with status %s; starting another.", ended.pid, ended.exitcode
                )
                sleep(0.5)
