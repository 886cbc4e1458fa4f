import pytest

# The last digits of an id are random, and the first are the time.
PRINT_IN_TWO_FORKS = """
import os, time
from jobs.engine.new_jobs import uuid7

uuid7()
for _ in range(2):
    if not os.fork():
        time.sleep(0.01)
        os.write(1, uuid7().hex[-12:].encode() + b" ")
        os._exit(0)
    os.wait()
"""


@pytest.mark.once
def test_forked_processes_make_different_ids(site):
    first, second = site.run("shell", "-v0", "-c", PRINT_IN_TWO_FORKS).stdout.split()
    assert first != second
