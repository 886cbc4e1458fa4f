"""The ready-made site as real processes: commands, workers and the web server."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from tests.support.servers import free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]


class Process(subprocess.Popen):
    """A command in the background, in a process group of its own, with both streams in one log."""

    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("w") as log:
            super().__init__(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0, **options
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text, count=1, timeout=30):
        wait_until(
            lambda: self.poll() is not None or self.log.count(text) >= count, timeout, lambda: self.log
        )
        assert self.log.count(text) >= count, f"Exited with {self.returncode} before {text!r}:\n{self.log}"

    def children(self):
        """All descendants, as psutil processes."""
        return psutil.Process(self.pid).children(recursive=True)

    def stop(self, signal_number=signal.SIGTERM, timeout=30):
        """Signal the process, and return its exit status."""
        self.send_signal(signal_number)
        return self.wait(timeout)


class Site:
    """Runs manage.py. Upper-case keywords, here and in each method, set variables; None unsets one."""

    program = (sys.executable, str(ROOT / "manage.py"))

    def __init__(self, folder, **env):
        self.folder = Path(folder)
        self.processes = []
        self.mark = uuid.uuid4().hex
        self.env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": None,
            "DATABASE_URL": None,
            "REDIS_URL": None,
            "JOBS_DATA_DIR": self.folder / "var",
            "PYTHONPATH": self.folder,
            "PYTHONUNBUFFERED": "1",
            "TEST_SITE": self.mark,
            **env,
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def environment(self, **env):
        return {name: str(value) for name, value in (self.env | env).items() if value is not None}

    def write_module(self, name, source):
        """Write a module that declares jobs, and add it to JOBS_MODULES."""
        (self.folder / f"{name}.py").write_text(source)
        self.env["JOBS_MODULES"] = ",".join(filter(None, [self.env.get("JOBS_MODULES"), name]))

    def run(self, *arguments, check=True, input="", timeout=120, program=None, **env):
        """Run a command to its end. With `check`, it must exit with 0."""
        result = subprocess.run(
            [*(program or self.program), *map(str, arguments)],
            cwd=self.folder,
            env=self.environment(**env),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not (check and result.returncode), f"Exit {result.returncode}:\n{result.stdout}{result.stderr}"
        return result

    def start(self, *arguments, **env):
        log_path = self.folder / f"process-{len(self.processes)}.log"
        command = [*self.program, *map(str, arguments)]
        self.processes.append(Process(command, log_path, cwd=self.folder, env=self.environment(**env)))
        return self.processes[-1]

    def worker(self, *arguments, **env):
        return self.start("jobs", "work", *arguments, **env)

    def serve(self, *arguments, **env):
        """Start `serve` on a free port, and return it, with its `url`, once it is ready."""
        port = free_port()
        server = self.start("serve", "--port", port, *arguments, **env)
        server.url = f"http://127.0.0.1:{port}"
        server.wait_for_log(server.url, timeout=90)
        socket.create_connection(("127.0.0.1", port)).close()
        return server

    def survivors(self):
        """Every live process that descends from this site's commands, orphans included."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TEST_SITE") == self.mark:
                    found.append(process)
        return found

    def close(self):
        def all_killed():
            survivors = self.survivors()
            for process in survivors:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not survivors

        for process in self.processes:
            process.kill()
            process.wait()
        wait_until(all_killed)
