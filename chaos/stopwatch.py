"""Times what the guarantees put a figure on, while nothing else goes wrong."""

import signal
import time

from chaos import handlers
from chaos.faults import send
from tests.faults.fleet import supervisor_of, wait_for_death, wait_for_state, wait_until_let_go
from tests.support.waiting import wait_until


def start_of(soak, job, count=1):
    def starts():
        return [entry for entry in soak.ledger.entries("start") if entry.key.startswith(str(job.id))]

    return wait_until(lambda: starts()[count - 1 :])[0]


def run_endless(soak):
    [job] = soak.workload.add(handlers.endless, [()])
    entry = start_of(soak, job)
    time.sleep(soak.luck.uniform(0.1, 0.6))
    return job, entry


def cancel_until_the_handler_is_dead(soak):
    job, entry = run_endless(soak)
    began = time.monotonic()
    soak.operator.apply("cancel", job.id)
    wait_for_death(entry)
    return time.monotonic() - began


def timeout_until_the_handler_is_dead(soak):
    entry = start_of(soak, *soak.workload.add(handlers.overdue, [()]))
    wait_for_death(entry)
    return time.monotonic() - entry.at - handlers.TIMEOUT


def slow_job_until_the_last_of_its_batch_starts(soak):
    jobs = soak.workload.add(handlers.honest, [()] * 100 + [(1.5,)] + [()] * 20)
    wait_for_state("succeeded", *jobs)
    behind = {str(job.id) for job in jobs[101:]}
    last = max(entry.at for entry in soak.ledger.entries("start") if entry.key[:36] in behind)
    return max(0, last - start_of(soak, jobs[100]).at)


def second_signal_until_the_worker_has_exited(soak):
    job, entry = run_endless(soak)
    supervisor = supervisor_of(entry)
    send(signal.SIGTERM, supervisor)
    time.sleep(0.2)
    began = time.monotonic()
    send(signal.SIGTERM, supervisor)
    wait_for_death(supervisor)
    seconds = time.monotonic() - began
    soak.operator.apply("cancel", job.id)
    return seconds


def sigkill_until_the_job_runs_again(soak):
    job, entry = run_endless(soak)
    began = time.monotonic()
    send(signal.SIGKILL, supervisor_of(entry))
    seconds = start_of(soak, job, count=2).at - began
    soak.operator.apply("cancel", job.id)
    return seconds


def measure(soak, samples):
    """The seconds that each took, by name."""
    timings = {}
    for timing in (
        cancel_until_the_handler_is_dead,
        timeout_until_the_handler_is_dead,
        slow_job_until_the_last_of_its_batch_starts,
        second_signal_until_the_worker_has_exited,
        sigkill_until_the_job_runs_again,
    ):
        for _ in range(samples):
            soak.crew.muster()
            wait_until_let_go()
            timings.setdefault(timing.__name__, []).append(timing(soak))
    return timings
