"""Virtual environments with the package installed as a user would install it."""

import fcntl
import re
import subprocess
import sys
from contextlib import contextmanager

from uv import find_uv_bin

from tests.support.site import ROOT, Site

# The three Python blocks of the page, which every host here follows.
SETTINGS, URLS, TASKS = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/existing-project.md").read_text(), re.S
)[:3]


def uv(*arguments):
    result = subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@contextmanager
def environment(name, package, *pins):
    """Yield its `bin` folder. It is kept between runs, since compiling Django again takes longest."""
    folder = ROOT / ".environments" / f"{name}-{sys.implementation.cache_tag}"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/python").exists():
            uv("venv", "--clear", "--python", sys.executable, folder)
        fresh = ["--exact", "--reinstall-package", "django-jobs-explorer"]
        uv("pip", "install", "--python", folder, *fresh, package, *pins)
        yield folder / "bin"


class Host(Site):
    """A project in a folder, whose commands run in an environment of its own."""

    def __init__(self, folder, programs, **env):
        super().__init__(folder, PYTHONPATH=None, PYTHONDONTWRITEBYTECODE=None, **env)
        self.programs = programs
        self.program = (programs / "python", "manage.py")

    def call(self, program, *arguments, **options):
        """Run another of the environment's programs."""
        return self.run(*arguments, program=[self.programs / program], **options)

    def shell(self, source, **options):
        return self.run("shell", "-v0", "-c", source, **options)

    def append(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(text)
