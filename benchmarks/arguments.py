"""What annotations cost: the CPU time to check and encode one job's arguments, and to decode and call them.

No database is used, so nothing hides a difference.
"""

import argparse
import os
import tempfile
import timeit
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID, uuid4

import django
import msgspec

from jobs import job


@job
def bare(order, when, amounts):
    return order


@job
def plain(order: str, when: str, amounts: list[float]) -> str:
    return order


@job
def typed(order: UUID, when: datetime, amounts: list[Decimal]) -> UUID:
    return order


def microseconds(handler, arguments, calls):
    from jobs.declaring.direct import DirectCall

    spec, context = handler.spec(arguments, {}), DirectCall(handler)
    context.work.args = spec.calls[0][0]
    if metadata := spec.fields.get("metadata"):
        context.work.metadata = msgspec.json.encode(metadata).decode()
    sides = (lambda: handler.spec(arguments, {}), lambda: handler.call(context))
    return [timeit.timeit(side, number=calls) / calls * 1e6 for side in sides]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    order, when = uuid4(), datetime.now(UTC)
    as_json = (str(order), when.isoformat(), [9.9, 0.1])
    cases = {
        "no annotations": (bare, as_json),
        "JSON annotations": (plain, as_json),
        "UUID, datetime, Decimal": (typed, (order, when, [Decimal("9.9"), Decimal("0.1")])),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DJANGO_SETTINGS_MODULE="jobs.site.settings", JOBS_DATA_DIR=folder)
        django.setup()
        rounds = [
            [microseconds(*case, options.calls) for case in cases.values()] for _ in range(options.rounds)
        ]
    print(f"{'µs a job, best round':24} {'enqueue':>8} {'attempt':>8}")
    for name, times in zip(cases, zip(*rounds, strict=True), strict=True):
        enqueue, attempt = map(min, zip(*times, strict=True))
        print(f"{name:24} {enqueue:8.2f} {attempt:8.2f}")


if __name__ == "__main__":
    main()
