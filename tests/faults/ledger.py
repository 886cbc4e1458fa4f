"""What handlers did, recorded outside the product: a file in the workers' folder."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import wait_until


def note(event, key, pid=None):
    with open("ledger", "a") as file:
        file.write(f"{event} {key} {pid or os.getpid()} {time.monotonic()}\n")


def wait_at_gate(key):
    wait_until(Path(f"gate-{key}").exists, timeout=300)


class Entry(NamedTuple):
    event: str
    key: str
    pid: int
    at: float


class Ledger:
    def __init__(self, folder):
        self.folder = folder
        (folder / "ledger").touch()

    def entries(self, event=None, key=None):
        lines = (line.split() for line in (self.folder / "ledger").read_text().split("\n")[:-1])
        entries = (Entry(what, name, int(pid), float(at)) for what, name, pid, at in lines)
        return [each for each in entries if event in (None, each.event) and key in (None, each.key)]

    def keys(self, event):
        return [entry.key for entry in self.entries(event)]

    def wait_for(self, event, key=None, count=1):
        """The entry that makes up the count."""
        found = wait_until(
            lambda: self.entries(event, key)[count - 1 :],
            message=lambda: f"{count} × {event} {key}; the last were {self.entries()[-10:]}",
        )
        return found[0]

    def open_gate(self, *keys):
        for key in keys:
            (self.folder / f"gate-{key}").touch()
