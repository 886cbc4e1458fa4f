"""`make chaos`: real workers under random faults. It exits with 1 if any promise was broken."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time

from chaos.stage import set_up


def main():
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=os.environ.get("SEED") or 1, help="default: $SEED, or 1")
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=120)
    parser.add_argument("--samples", type=int, default=5, help="of each timed guarantee")
    parser.add_argument("--lease", type=float, default=3, help="seconds")
    parser.add_argument("--delay", type=float, default=2, help="ms from workers to PostgreSQL and back")
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    if min(options.jobs, options.faults) < 1 or options.lease < 1:
        parser.error("--jobs, --faults and --lease must be at least 1")

    with set_up(options.sqlite, options.delay / 1000, JOBS_LEASE_SECONDS=options.lease) as stage:
        passed = False
        try:
            passed = run(stage, options)
        finally:
            if not passed:
                kept = tempfile.mkdtemp(prefix="jobs-chaos-failed-")
                shutil.copytree(stage.site.folder, kept, dirs_exist_ok=True)
                print(f"The ledger and the workers' logs are in {kept}")
    print(f"Seed {options.seed} {'passed' if passed else 'FAILED'}.")
    return not passed


def run(stage, options):
    from chaos import stopwatch
    from chaos.audit import Audit
    from chaos.flow_audit import FlowAudit
    from chaos.soak import Soak

    began = time.monotonic()
    soak = Soak(stage, options.seed)
    timings = stopwatch.measure(soak, options.samples)
    soak.run(options.jobs, options.faults)
    audit = Audit(soak)
    checks = audit.checks() | FlowAudit(audit).checks()

    print_times("With no other fault, from", timings)
    print_times("A new job is done this long after", soak.recoveries)
    print(
        f"\n{len(audit.jobs):,} jobs, {len(audit.items):,} work items, {options.faults} faults and "
        f"{soak.operator.done.total()} actions in {time.monotonic() - began:.0f} s"
    )
    print("Reruns:", ", ".join(f"{n:,} {cause}" for cause, n in audit.reruns().most_common()), end="\n\n")
    for name, breaches in checks.items():
        print(f"{'FAILED' if breaches else 'ok':8}{name.replace('_', ' ')}")
        for breach in breaches[:5]:
            print(f"            {breach}")
    return not any(checks.values())


def print_times(heading, timings):
    print(f"\n{heading:48}{'times':>6}{'median':>9}{'worst':>9}")
    for name, seconds in sorted(timings.items()):
        figures = f"{len(seconds):6}{statistics.median(seconds):7.2f} s{max(seconds):7.2f} s"
        print(f"  {name.replace('_', ' '):46}{figures}")


if __name__ == "__main__":
    sys.exit(main())
