"""Runs a command, and starts it again whenever the project's code changes."""

import os
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic, sleep

from jobs.worker.logs import show_worker_log
from jobs.worker.outcomes import logger
from jobs.worker.processes import on_stop_signal

# Holds the watcher's pid in the command that it runs.
MARK = "JOBS_RELOADER"
LOOK_SECONDS = 0.3
SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
MOST_FOLDERS = 5_000


def is_reloaded() -> bool:
    """Whether this process is the command that a watcher runs."""
    return os.environ.get(MARK) == str(os.getppid())


def end_with_the_watcher() -> None:
    """If the watcher is killed, stop too, rather than go on unseen with code that will never be reloaded."""

    def follow() -> None:
        while is_reloaded():
            sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow, name="jobs-reload", daemon=True).start()


def run_reloading(
    command: Sequence[str] | None = None, *, overlap: bool = False, pass_fds: Sequence[int] = ()
) -> int:
    """Returns the command's exit status. By default it is this process's own command line.

    The old process gets SIGTERM. With `overlap`, the new one starts without waiting for it to end.
    """
    show_worker_log()
    command = command or [sys.executable, *sys.orig_argv[1:]]
    # Python trusts a cached module if the source has the same size and was saved in the same second.
    environment = os.environ | {MARK: str(os.getpid()), "PYTHONDONTWRITEBYTECODE": "1"}
    current: subprocess.Popen[bytes] | None = None
    ending: list[subprocess.Popen[bytes]] = []
    is_stopping, is_wanted = False, True

    def pass_on(number: int, _: object) -> None:
        nonlocal is_stopping
        # Those that are ending have had their first signal.
        for process in [current, *(ending if is_stopping else ())]:
            if process:
                process.send_signal(number)
        is_stopping = True

    on_stop_signal(pass_on)
    signal.signal(signal.SIGHUP, lambda *_: pass_on(signal.SIGTERM, None))
    sources, status = _Sources(), 0
    while current or ending or not is_stopping:
        if is_wanted and not is_stopping and (overlap or not ending):
            is_wanted = False
            # In a group of its own, so that a terminal's Ctrl-C reaches it once, from here.
            current = subprocess.Popen(command, env=environment, pass_fds=pass_fds, process_group=0)
            if is_stopping:
                current.terminate()
        sleep(0.05)
        ending = [process for process in ending if process.poll() is None]
        if current and current.poll() is not None:
            status, current = current.returncode, None
            if status and not is_stopping:
                logger.error("It ended with status %d. Waiting for the code to change.", status)
                status = 0
            else:
                is_stopping = True
        if not is_stopping and (changed := sources.changed()):
            logger.info("%s changed; reloading.", changed)
            if current:
                current.terminate()
                ending.append(current)
            current, is_wanted = None, True
    return status


class _Sources:
    """The Python files in the working directory, and in the project's packages elsewhere."""

    def __init__(self) -> None:
        self._folders, self._files = _places()
        self._seen = dict(self._scan())
        self._due = 0.0

    def changed(self) -> str | None:
        if (began := monotonic()) < self._due:
            return None
        before, self._seen = self._seen, dict(self._scan())
        self._due = monotonic() + max(LOOK_SECONDS, 10 * (monotonic() - began))
        return min((path for path, _ in before.items() ^ self._seen.items()), default=None)

    def _scan(self) -> Iterator[tuple[str, tuple[int, int]]]:
        for path in (*self._files, *(file for folder in self._folders for file in _python_files(folder))):
            try:
                status = os.stat(path)
            except OSError:
                continue
            yield path, (status.st_mtime_ns, status.st_size)


def _places() -> tuple[set[Path], set[str]]:
    installed = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders, files = {Path.cwd()}, set()
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if "." in name or not file or "site-packages" in file or file.startswith(tuple(installed)):
            continue
        if Path(file).name != "__init__.py":
            files.add(file)
        elif not Path(file).is_relative_to(Path.cwd()):
            folders.add(Path(file).parent)
    return folders, files


def _python_files(top: Path) -> Iterator[str]:
    for count, (folder, subfolders, names) in enumerate(os.walk(top)):
        if count > MOST_FOLDERS:
            return
        is_environment = "pyvenv.cfg" in names and count > 0
        subfolders[:] = [
            name for name in subfolders if not (is_environment or name[0] == "." or name in SKIPPED_FOLDERS)
        ]
        yield from (os.path.join(folder, name) for name in names if name.endswith(".py") and name[0] != ".")
