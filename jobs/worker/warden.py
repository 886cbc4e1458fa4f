"""A tiny process that kills its own process group when a deadline passes or its parent is gone.

The handler and its subprocesses are in that group. So they stop on time even if the supervisor is
killed, frozen or stuck on the database. It imports almost nothing, to stay small.
"""

import os
import select
import signal
import sys
import time


def watch(parent: int) -> None:
    """Each line on standard input is a new deadline, in monotonic seconds."""
    deadline = float("inf")
    while os.getppid() == parent:
        # The clock is read first, so that a line written before the deadline is always heeded.
        left = deadline - time.monotonic()
        if select.select([0], [], [], max(0, min(0.5, left)))[0]:
            if not (lines := os.read(0, 1 << 20).split()):
                break
            deadline = float(lines[-1])
        elif left <= 0:
            break
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    watch(int(sys.argv[1]))
