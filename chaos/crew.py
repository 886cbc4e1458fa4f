"""The soak's workers: each way of running them at once, restarted as a service manager would."""

from tests.faults.fleet import STARTED, Fleet, supervisor_pids

SIZES = {"work": 2, "rqworker": 1, "rqworker-pool": 2}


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

    def supervisors(self):
        """The main process of each worker that is running."""
        started = {pid for command in self.commands.values() for pid in supervisor_pids(command)}
        return [process for process in self.fleet.site.survivors() if process.pid in started]

    def dismiss(self):
        """Stop them all, and return each command's exit status."""
        self.muster()
        for command in self.commands.values():
            command.terminate()
        return {way: command.wait(60) for way, command in self.commands.items()}
