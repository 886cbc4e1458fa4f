"""Example jobs. They only read files of Python's standard library, and use no network."""

import ast
import hashlib
import logging
import lzma
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any

from jobs import current, job, recurring
from jobs.site.demo import pipeline, webhooks  # noqa: F401  (JOBS_MODULES names only this module)
from jobs.site.demo.library import LIBRARY, source_of

logger = logging.getLogger("demo")
CURRENCY_SIGNS = {"EUR": "€", "USD": "$", "GBP": "£", "CHF": "CHF "}


@job(name="count_words", queue="indexing", api=True)
def count_words(module: str) -> dict[str, Any]:
    words = Counter(re.findall(r"[a-z]{5,}", source_of(module).decode().lower()))
    current().add_documents(1)
    return {"words": words.total(), "commonest": dict(words.most_common(5))}


@job(name="collect_docstrings", queue="indexing", api=True)
def collect_docstrings(module: str | None = None) -> int:
    """The root work item spawns one child for each module of the package that the job's query names."""
    context = current()
    query = context.query or {"package": "json", "keywords": ["the"]}
    if module is None:
        paths = sorted((LIBRARY / Path(query["package"]).name).glob("*.py"))
        for path in paths:
            context.spawn(f"{path.parent.name}.{path.stem}")
        logger.info("Found %d modules in %s", len(paths), query["package"])
        return len(paths)
    definitions = (ast.Module, ast.ClassDef, ast.FunctionDef)
    nodes = (node for node in ast.walk(ast.parse(source_of(module))) if isinstance(node, definitions))
    docstrings = [(ast.get_docstring(node) or "").lower() for node in nodes]
    found = sum(any(keyword in docstring for keyword in query["keywords"]) for docstring in docstrings)
    context.add_documents(found)
    return found


@job(name="render_receipt", queue="mailers", max_attempts=2, backoff=20, api=True)
def render_receipt(order: int, cents: int, currency: str, access_token: str = "") -> str:
    return f"Thank you for order {order}: {CURRENCY_SIGNS[currency]}{cents / 100:,.2f}"


@job(name="verify_checksum", max_attempts=2, backoff=20, api=True)
def verify_checksum(module: str) -> str:
    """Fails for modules that Python no longer has."""
    return hashlib.sha256(source_of(module)).hexdigest()


@job(name="compress_module", queue="archives", backoff=10)
def compress_module(module: str, budget_bytes: int) -> dict[str, int]:
    """Each attempt compresses harder, so some succeed only on a retry."""
    source = source_of(module)
    preset = min(6, 3 * (current().attempt - 1))
    size = len(lzma.compress(source, preset=preset))
    if size > budget_bytes:
        raise ValueError(f"The archive takes {size} bytes, over its budget of {budget_bytes}")
    return {"before": len(source), "after": size}


@job(name="crawl_library", queue="indexing", concurrency=1, timeout=120)
def crawl_library(seconds: float) -> int:
    """Slow on purpose: it spreads its reading over this many seconds, as a polite crawler would."""
    paths = sorted(LIBRARY.glob("*.py"))
    lines = 0
    for done, path in enumerate(paths, start=1):
        lines += path.read_bytes().count(b"\n")
        current().add_documents(1)
        current().progress(done, len(paths), f"Read {path.name}")
        time.sleep(seconds / len(paths))
    return lines


@job(name="make_traffic")
def make_traffic() -> None:
    from jobs.site.demo import workload

    workload.enqueue_next_minute()


@job(name="library_report")
def library_report() -> dict[str, int]:
    sizes = [path.stat().st_size for path in LIBRARY.glob("*.py")]
    return {"modules": len(sizes), "bytes": sum(sizes)}


recurring("live_workload", "* * * * *", make_traffic)
recurring("nightly_report", "0 3 * * *", library_report, timezone="Europe/Paris")
