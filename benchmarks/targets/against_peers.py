"""Rows that put one worker beside its peers, each at its best settings. A slow peer gets fewer jobs."""

from benchmarks.side_by_side import medians
from benchmarks.targets import ratio, row

US, PGQUEUER = "Jobs Explorer", "PgQueuer, batch 100"
DRAIN, SINGLE, BULK = "drain_per_s", "enqueue_per_s", "bulk_enqueue_per_s"


def compare(run, options, contenders):
    """`contenders` maps names to the harness's peer and its number of jobs."""
    runs = {name: f"{peer} --jobs {max(4, jobs)} {options}" for name, (peer, jobs) in contenders.items()}
    return medians(runs, run.rounds, run.postgres, run.redis)


def against(what, figures, targets, unit="/s"):
    for other, target in targets.items():
        if other in figures:
            yield ratio(what, figures[US], figures[other], other, target, unit)


@row(60_000)
def empty(run, size):
    """Empty jobs: the drain, single enqueue and bulk enqueue."""
    peers = {
        PGQUEUER: ("pgqueuer-100", size),
        "0.1.0": ("jobs-0.1", size),
        "awa": ("awa --slots 1000", size // 3),
    }
    results = compare(run, "", {US: ("jobs", size), **peers})
    yield from against("drain", results[DRAIN], {PGQUEUER: "2×", "0.1.0": "1×", "awa": None})
    yield from against("single enqueue", results[SINGLE], {PGQUEUER: "1.2×", "0.1.0": None, "awa": None})
    yield from against("bulk enqueue", results[BULK], {PGQUEUER: "1×", "0.1.0": None, "awa": None})


def waiting_coroutines(run, size, slots, target):
    contenders = {US: ("jobs-async", size), PGQUEUER: ("pgqueuer-100", size), "awa": ("awa", size // 2)}
    results = compare(run, f"--wait 0.1 --slots {slots}", contenders)
    return against("drain", results[DRAIN], {PGQUEUER: target, "awa": None})


@row(30_000)
def coroutines(run, size):
    """Coroutines that wait 0.1 s, with 1,000 slots."""
    return waiting_coroutines(run, size, 1_000, "1.2×")


@row(40_000)
def coroutines_4000(run, size):
    """The same with 4,000 slots."""
    return waiting_coroutines(run, size, 4_000, "2× as an aim")


def waiting_threads(run, size, slots):
    results = compare(run, f"--wait 0.1 --slots {slots}", {US: ("jobs", size), "Huey": ("huey", size)})
    return against("drain", results[DRAIN], {"Huey": "0.95×"})


@row(5_000)
def threads(run, size):
    """Plain functions that wait 0.1 s, with 100 slots."""
    return waiting_threads(run, size, 100)


@row(15_000)
def threads_500(run, size):
    """The same with 500 slots."""
    return waiting_threads(run, size, 500)


@row(600)
def isolated(run, size):
    """A fresh process for each job."""
    results = compare(run, "", {US: ("jobs-isolated", size), "django-rq": ("rq", size // 2)})
    return against("drain", results[DRAIN], {"django-rq": "1×"})


@row(1_000)
def five_ms(run, size):
    """Jobs of 5 ms, with one slot."""
    results = compare(run, "--wait 0.005", {US: ("jobs", size), "Huey": ("huey", size)})
    return against("drain", results[DRAIN], {"Huey": "1×"})


@row(2_000)
def steps(run, size):
    """Ten steps a job, with 100 slots."""
    results = compare(run, "--steps 10 --slots 100", {US: ("jobs", size), "DBOS": ("dbos", size // 4)})
    return against("drain", results[DRAIN], {"DBOS": "3×"})


@row(50_000)
def typed(run, size):
    """Arguments with JSON annotations, and a UUID, a datetime and a Decimal, against none."""
    kinds = {"none": "jobs", "JSON annotations": "jobs-annotated", "three typed arguments": "jobs-typed"}
    results = compare(run, "", {name: (peer, size) for name, peer in kinds.items()})
    for name, target in (("JSON annotations", "1×"), ("three typed arguments", None)):
        for what, figure in (("drain", DRAIN), ("single enqueue", SINGLE), ("bulk enqueue", BULK)):
            yield ratio(f"{name}, {what}", results[figure][name], results[figure]["none"], "none", target)


@row(100)
def idle_start(run, size):
    """From enqueue to start on an idle worker with no Redis."""
    results = compare(run, "--latency", {US: ("jobs", size), PGQUEUER: ("pgqueuer-100", size)})
    yield from against("median", results["latency_p50_ms"], {PGQUEUER: "at most 1.5×"}, " ms")
    yield from against("p99", results["latency_p99_ms"], {PGQUEUER: None}, " ms")
