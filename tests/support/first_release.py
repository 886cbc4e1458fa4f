"""The code of release 0.1.0, from this repository's history."""

import subprocess

from tests.support.site import ROOT

COMMIT = "c447772"


def unpack(folder):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"This needs a clone with commit {COMMIT}; try `git fetch --unshallow`."
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
