"""mypy checks a project's calls against the handler's own signature."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.once
SAMPLES = Path(__file__).parent / "samples"


def test_right_calls_pass_and_each_wrong_one_is_reported(tmp_path):
    # Third-party stubs take most of the time, and these types need none of them.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = true\nfollow_imports = silent\nignore_missing_imports = true\n"
        f"no_site_packages = true\nmypy_path = {SAMPLES.parents[2]}\ncache_dir = /dev/null\n"
    )
    files = [Path(shutil.copy(sample, tmp_path)) for sample in SAMPLES.glob("*.py")]
    output = subprocess.run(
        [sys.executable, "-m", "mypy", *files], cwd=tmp_path, capture_output=True, text=True
    )
    reported = set(re.findall(r"(\w+\.py):(\d+): error: .*\[([\w-]+)\]$", output.stdout, re.MULTILINE))
    expected = {
        (file.name, str(number), line.partition("  # error: ")[2])
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if "  # error: " in line
    }
    assert expected
    assert reported == expected, output.stdout + output.stderr
