import subprocess
import sys

from django.db import connection

from tests.support.site import ROOT


def test_a_small_round_of_the_soak_breaks_no_promise():
    # This seed deals a killed and a frozen worker, a bad handler, and an outage of Redis and of the database.
    options = ["--seed=341123", "--jobs=2000", "--faults=5", "--samples=0", "--lease=2"]
    if connection.vendor == "sqlite":
        options.append("--sqlite")

    result = subprocess.run(
        [sys.executable, "-m", "chaos", *options], cwd=ROOT, capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok      no job is lost" in result.stdout
