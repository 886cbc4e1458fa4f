"""What benchmarks need before they start the clock."""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support.servers import Postgres
from tests.support.site import Site

ROOT = Path(__file__).resolve().parents[1]
# Lets the parts of one `make bench` share a server, and so the histories that take minutes to make.
SHARED_SERVER = "BENCH_POSTGRES_URL"


class Databases:
    def __init__(self, url):
        self.url = url
        self.made = []

    def run(self, statement, params=None, database="postgres"):
        with psycopg.connect(self.url_of(database), autocommit=True) as connection:
            return connection.execute(statement, params).rowcount

    def url_of(self, name):
        return urlsplit(self.url)._replace(path=f"/{name}").geturl()

    def create_database(self, template="template1"):
        self.made.append(name := f"bench_{uuid.uuid4().hex[:12]}")
        self.run(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        return self.url_of(name)


@contextmanager
def benchmark_postgres():
    """A durable server, with the memory that a million jobs would be given."""
    if url := os.environ.get(SHARED_SERVER):
        databases = Databases(url)
        try:
            yield databases
        finally:
            for name in databases.made:
                databases.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    else:
        with Postgres(durable=True, shared_buffers="2GB", max_wal_size="4GB") as server:
            yield Databases(server.url)


def database_with_history(postgres, jobs, delayed=0):
    """Make a database of varied history, with that many more jobs due tomorrow. Returns its URL."""
    template = f"history_{jobs}"
    if not postgres.run("SELECT 1 FROM pg_database WHERE datname = %s", [template]):
        url = postgres.create_database()
        with _site(url) as site:
            fill = [sys.executable, "-m", "benchmarks.history", str(jobs)]
            subprocess.run(fill, cwd=ROOT, env=site.environment(), stdout=sys.stderr, check=True)
        postgres.run(f"ALTER DATABASE {postgres.made.pop()} RENAME TO {template}")
    url = postgres.create_database(template)
    if delayed:
        with _site(url) as site:
            delay = f"noop.using(queue='bench', delay=86400).enqueue_many([()] * {delayed})"
            site.run("shell", "-c", f"from benchmarks.handlers import noop; {delay}")
        postgres.run("VACUUM ANALYZE", database=postgres.made[-1])
    return url


@contextmanager
def _site(url):
    with tempfile.TemporaryDirectory() as folder, Site(folder, DATABASE_URL=url, PYTHONPATH=ROOT) as site:
        yield site
