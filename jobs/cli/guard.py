"""Turns what can go wrong in a command into one clear line."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import CommandError
from django.db import Error, connection

from jobs.cli import output
from jobs.core import terminal
from jobs.errors import BadDeclaration, JobsError


@contextmanager
def clear_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BadDeclaration as error:
        raise CommandError(terminal.lines(str(error))) from error
    except JobsError as error:
        raise CommandError(terminal.one_line(str(error))) from error
    except Error as error:
        reason = str(error).strip().partition("\n")[0]
        raise CommandError(terminal.one_line(f"Cannot use {database_name()}: {reason}")) from error
    except BrokenPipeError:
        # The reader has all that it wants. Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        raise CommandError("Interrupted.", returncode=130) from None


def require_database(to_change: bool = False) -> None:
    from jobs.db.schema import require_current_schema

    # Connecting would make an empty one, and "migrate" is bad advice for a command run in the wrong folder.
    path = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite" and connection.connection is None and not os.path.exists(path):
        raise JobsError(
            f"There is no database at {path}. Use the folder and environment that your site runs with, "
            "or run the `migrate` command to start a new database there."
        )
    require_current_schema()
    if to_change and os.environ.get("DATABASE_URL", "").strip():
        output.note(f"Using {database_name()}.")


def database_name() -> str:
    """Which database this is, without its password."""
    config = connection.settings_dict
    address = ":".join(str(part) for part in (config["HOST"], config["PORT"]) if part)
    return f"the {connection.display_name} database {config['NAME']}" + (f" at {address}" if address else "")
