"""Files that only their owner can read, made on first use by whichever process comes first."""

import contextlib
import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a temporary file that becomes `path` in one step, unless another process makes `path` first."""
    make_folder(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-") as temporary:
        yield Path(temporary.name)
        os.fsync(temporary.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(temporary.name, path)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot make {folder} ({error.strerror}); set JOBS_DATA_DIR.") from None


def secret(path: Path, size: int = 48) -> str:
    """The random text in this file, which is made if need be."""
    if not path.exists():
        with new_file(path) as temporary:
            temporary.write_text(secrets.token_urlsafe(size))
    return path.read_text().strip()


@contextlib.contextmanager
def lock(path: Path) -> Iterator[None]:
    """Take turns with other processes."""
    make_folder(path.parent)
    with open(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
