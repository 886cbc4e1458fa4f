"""The PostgreSQL driver. It is an extra, so it may be missing, or be one that jobs cannot use."""

import re

from django.core.exceptions import ImproperlyConfigured

OLDEST = (3, 2)
INSTALL = 'Install it with `pip install "django-jobs-explorer[postgres]"`.'


def problem() -> str | None:
    """Why jobs cannot talk to PostgreSQL in this environment, or None if it can."""
    try:
        from psycopg import __version__ as version
    except ImportError as error:
        if error.name == "psycopg":
            return "On PostgreSQL, jobs needs psycopg 3, which is not installed."
        return "On PostgreSQL, jobs needs psycopg 3, which is installed but cannot load its libpq."
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        return f"On PostgreSQL, jobs needs a newer psycopg than {version}."
    return None


def require() -> None:
    if message := problem():
        raise ImproperlyConfigured(f"{message} {INSTALL}")
