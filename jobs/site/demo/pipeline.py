"""A workflow: count each module's lines in parallel, then publish the total in steps, or raise an alert."""

import hashlib
import logging

from jobs import current, job
from jobs.site.demo.library import source_of

logger = logging.getLogger("demo")


@job(name="extract_modules", queue="pipeline")
def extract(modules: list[str]) -> None:
    parts = [transform.spawn(module) for module in modules]
    load.using(after=parts).spawn()
    alert.using(after=parts, when="failed").spawn()


@job(name="count_lines", queue="pipeline", slots=4, max_attempts=1)
def transform(module: str) -> int:
    return source_of(module).count(b"\n")


@job(name="load_total", queue="pipeline")
def load() -> int:
    total: int = sum(part.result for part in current().dependencies)
    receipt = current().step("post", post, total)
    current().step("announce", logger.info, "Posted %d lines as %s", total, receipt)
    return total


@job(name="alert_on_call", queue="pipeline")
def alert() -> None:
    failed = [part for part in current().dependencies if part.state == "failed"]
    logger.warning("%d modules could not be counted", len(failed))


def post(total: int) -> str:
    return hashlib.sha256(str(total).encode()).hexdigest()[:8]
