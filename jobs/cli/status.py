"""`status`, `handlers` and `recount`: the figures."""

from argparse import Namespace
from datetime import UTC, datetime, timedelta
from typing import Any

from jobs.cli import output
from jobs.cli.commands import Commands, add_queue_filter
from jobs.cli.queues import note_if_unused
from jobs.core import states

COUNTED = ("pending", "running", "completed", "failed", "discarded")
EPOCH = datetime.fromtimestamp(0, UTC)


def register(commands: Commands) -> None:
    parser = commands.add("status", "show queue counts and eligibility", status)
    add_queue_filter(parser)
    parser.add_argument(
        "--details", action="store_true", help="add eligibility, leases, workers and stuck work"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")

    parser = commands.add("handlers", "show each job's outcomes, run time and wait", handlers)
    parser.add_argument("--window", default="1h", metavar="1h|1d|1w", help="how far back (default: 1h)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")

    commands.add("recount", "rebuild the stored counts from the jobs", recount, database="write")


def status(options: Namespace) -> None:
    from jobs.stats import counts, schedules

    note_if_unused(options.queue)
    totals = counts.totals(options.queue)
    figures = {word: sum(totals[state] for state in states.ALIASES.get(word, (word,))) for word in COUNTED}
    report: dict[str, Any] = figures | (_details(options.queue) if options.details else {})
    stopped = schedules.health(options.queue)
    if options.details:
        report["overdue_schedules"] = stopped.overdue
        report["schedule_problems"] = [problem._asdict() for problem in stopped.problems]
    else:  # Scripts take every line of the plain output for a count.
        for problem in stopped.problems:
            output.note(f"Schedule {problem.name}: {problem.text}")
    if options.json:
        output.json_line(report)
        return
    for name, value in report.items():
        if not isinstance(value, list):
            output.row(name, "none" if value is None else value)
    if options.details:
        output.row("workers", len(report["workers"]))
        for worker in report["workers"]:
            output.row("worker", f"{worker['name']} on {', '.join(worker['queues'] or ['every queue'])}")
        for queue in report["paused"]:
            output.row("paused", queue)
        for lane in report["unserved"]:
            output.row("unserved", "{jobs} ready in {queue}: no live worker takes {handler}".format_map(lane))
        for problem in stopped.problems:
            output.row(f"schedule_{problem.kind}", f"{problem.name} ({problem.job_id}): {problem.text}")


def recount(options: Namespace) -> None:
    from jobs.stats import counts

    corrections = counts.recount()
    for queue, handler, state, jobs in corrections:
        error = f"{abs(jobs)} too {'low' if jobs > 0 else 'high'}"
        output.note(f"{handler} in {queue}: the count of {state} jobs was {error}.")
    output.say(f"corrected {len(corrections)} counts")


def handlers(options: Namespace) -> None:
    from jobs.stats.handlers import summary

    found = summary(options.window)
    if options.json:
        for each in found:
            times = {"run_ms": each.run_ms._asdict(), "wait_ms": each.wait_ms._asdict()}
            output.json_line({"name": each.name, "succeeded": each.succeeded, "failed": each.failed} | times)
        return
    percentiles = [f"{kind} p{percent} ms" for kind in ("run", "wait") for percent in (50, 95, 99)]
    rows = [(each.name, each.succeeded, each.failed, *each.run_ms, *each.wait_ms) for each in found]
    output.table(("job", "succeeded", "failed", *percentiles), rows, empty="No job ended in that window.")


def _details(queue: str | None) -> dict[str, Any]:
    from jobs.stats import health, queues

    details = health.details(queue)
    age, eligible = details.oldest_ready_age, details.next_eligible_at
    return {
        "ready": details.ready,
        "scheduled": details.scheduled,
        "expired_leases": details.expired_leases,
        "oldest_ready_age_ms": None if age is None else age // timedelta(milliseconds=1),
        "next_eligible_at_us": None if eligible is None else (eligible - EPOCH) // timedelta(microseconds=1),
        "workers": [
            {"name": worker.name, "host": worker.host, "pid": worker.pid, "queues": worker.queues}
            for worker in health.live_workers()
            if queue is None or worker.serves(queue)
        ],
        "paused": [name for name in sorted(queues.paused()) if queue in (None, name)],
        "unserved": [lane._asdict() for lane in health.unserved(queue)],
    }
