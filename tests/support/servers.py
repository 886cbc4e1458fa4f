"""Throwaway PostgreSQL and Redis servers on free loopback ports. Nothing here needs Django or pytest."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support.waiting import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """Started and removed by `with`. It keeps its port and its data through `stop`, `start` and `restart`."""

    account = {}
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self, port=None):
        self.port = port or free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"jobs-{type(self).__name__.lower()}-"))
        self.log = self.folder / "log"
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        if self.running:
            return
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=log, stderr=log, process_group=0, **self.account
            )
        wait_until(lambda: not self.running or self.answers(), timeout=60, message=self.log.read_text)
        assert self.running, self.log.read_text()

    def stop(self, crash=False):
        if self.running:
            self.process.send_signal(self.crash_signal if crash else self.stop_signal)
            self.process.send_signal(signal.SIGCONT)  # a test may have frozen it
            self.process.wait(60)

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)


class Postgres(Server):
    """`durable` keeps fsync on, for benchmarks. Other keywords are server settings."""

    stop_signal = signal.SIGINT  # "fast": does not wait for clients
    crash_signal = signal.SIGQUIT  # "immediate": the next start goes through crash recovery

    def __init__(self, port=None, durable=False, **settings):
        super().__init__(port)
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "on" if durable else "off",
            **settings,
        }
        self.url = self.url_of("postgres")
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.account = {"user": "nobody", "extra_groups": []}
            shutil.chown(self.folder, "nobody")

    def url_of(self, database):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Make an empty database, and return its URL."""
        name = f"jobs_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url_of(name)

    def command(self):
        data = self.folder / "data"
        if not data.exists():
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
            initdb = [postgres_program("initdb"), *options, data]
            subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [postgres_program("postgres"), "-D", data, *settings]

    def answers(self):
        try:
            psycopg.connect(self.url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(Server):
    """Keeps nothing on disk, so a restart loses everything."""

    def __init__(self, port=None):
        super().__init__(port)
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server") or "redis-server"
        return [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


def postgres_program(name):
    """Debian and Ubuntu keep PostgreSQL's server programs off the PATH."""
    versions = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return shutil.which(name) or (str(versions[-1]) if versions else name)
