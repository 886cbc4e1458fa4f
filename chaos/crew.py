"""The soak's workers: each way of running them at once, restarted as a service manager would."""

import contextlib
import os
from typing import NamedTuple

import psutil

from jobs.worker import warden
from tests.faults.fleet import STARTED, Fleet

SIZES = {"work": 2, "rqworker": 1, "rqworker-pool": 2}


class Member(NamedTuple):
    supervisor: psutil.Process
    child: psutil.Process


class Crew:
    def __init__(self, stage):
        self.fleet = Fleet(stage.site, None, stage.redis.url)
        self.lease = float(stage.site.env["JOBS_LEASE_SECONDS"])
        self.commands = {}

    def replenish(self):
        for way, size in SIZES.items():
            if way not in self.commands or self.commands[way].poll() is not None:
                self.commands[way] = self.fleet.launch(way=way, size=size, lease=self.lease)

    def muster(self):
        """Wait until every command is running and has started its workers."""
        self.replenish()
        for way, command in self.commands.items():
            command.wait_for_log(STARTED, SIZES[way], timeout=120)

    def members(self):
        """The workers that are running. Each has a warden, whose process group its child joins."""
        found = []
        for process in self.fleet.site.survivors():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                leader = psutil.Process(os.getpgid(process.pid))
                if (
                    process != leader
                    and process.ppid() == leader.ppid()
                    and warden.__file__ in leader.cmdline()
                ):
                    supervisor = process.parent()
                    # An orphan's parent is not one of ours.
                    if supervisor.environ().get("TEST_SITE") == self.fleet.site.mark:
                        found.append(Member(supervisor, process))
        return found

    def dismiss(self):
        """Stop them all, and return each command's exit status."""
        self.muster()
        for command in self.commands.values():
            command.terminate()
        return {way: command.wait(60) for way, command in self.commands.items()}
