"""What benchmarks need before they start the clock."""

import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg

from tests.support.site import Site

ROOT = Path(__file__).resolve().parents[1]


def database_with_history(postgres, jobs, delayed=0):
    """Make a database of varied history, with that many more jobs due tomorrow. Returns its URL."""
    url = postgres.create_database()
    with tempfile.TemporaryDirectory() as folder, Site(folder, DATABASE_URL=url, PYTHONPATH=ROOT) as site:
        site.run("migrate")
        fill = [sys.executable, "-m", "benchmarks.history", str(jobs)]
        subprocess.run(fill, cwd=ROOT, env=site.environment(), stdout=sys.stderr, check=True)
        delay = f"noop.using(queue='bench', delay=86400).enqueue_many([()] * {delayed})"
        site.run("shell", "-c", f"from benchmarks.handlers import noop; {delay}")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    return url
