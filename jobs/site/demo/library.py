"""What the demo's jobs work on: the files of Python's standard library."""

import re
import sysconfig
from pathlib import Path

from jobs import PermanentError

LIBRARY = Path(sysconfig.get_path("stdlib"))


def source_of(module: str) -> bytes:
    if not re.fullmatch(r"\w+(\.\w+)*", module, re.ASCII):
        raise PermanentError(f"{module!r} is not the name of a module")
    return LIBRARY.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
