"""Reading the environment. A blank variable counts as unset; a bad one is refused by name."""

import os
from pathlib import Path
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

from jobs.db import driver

FLAGS = {
    **dict.fromkeys(["1", "true", "yes", "on"], True),
    **dict.fromkeys(["0", "false", "no", "off"], False),
}
POSTGRES_OPTIONS: dict[str, Any] = {
    "prepare_threshold": 1,
    "connect_timeout": 10,
    # Without these, a server that vanishes in a failover leaves its clients waiting a quarter of an hour.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
SQLITE_OPTIONS = {
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    # A deferred transaction that reads, then writes, fails at once instead of waiting for its turn.
    "transaction_mode": "IMMEDIATE",
    "timeout": 20,
}


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def flag(name: str) -> bool:
    value = text(name, "off")
    if value.lower() not in FLAGS:
        raise ImproperlyConfigured(f"{name} must be true or false, not {value!r}.")
    return FLAGS[value.lower()]


def number(name: str, default: float) -> float:
    value = text(name, str(default))
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be a number, not {value!r}.") from None


def redis_url() -> str:
    url = text("REDIS_URL")
    if url and not url.startswith(("redis://", "rediss://", "unix://")):
        raise ImproperlyConfigured("REDIS_URL must start with redis://, rediss:// or unix://.")
    return url


def database(data_dir: Path) -> dict[str, Any]:
    """The database that DATABASE_URL names, or else the embedded one."""
    url = text("DATABASE_URL")
    if not url:
        return _sqlite({"NAME": str(data_dir / "jobs.sqlite3")})
    scheme = url.partition("://")[0]
    if scheme not in ("postgres", "postgresql", "sqlite"):
        raise ImproperlyConfigured("DATABASE_URL must start with postgres://, postgresql:// or sqlite://.")
    try:
        config = environ.Env.db_url_config(url)
    except ValueError:
        # The library's message may quote the password.
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgres://USER:PASSWORD@HOST:PORT/NAME, "
            "with special characters in the password percent-encoded."
        ) from None
    if config["NAME"] in ("", ":memory:"):
        raise ImproperlyConfigured("DATABASE_URL must end with the name of a database or the path of a file.")
    return _sqlite(config) if scheme == "sqlite" else _postgres(config)


def _sqlite(config: dict[str, Any]) -> dict[str, Any]:
    options = SQLITE_OPTIONS | config.get("OPTIONS", {})
    return {"CONN_MAX_AGE": 600, **config, "ENGINE": "jobs.site.sqlite", "OPTIONS": options}


def _postgres(config: dict[str, Any]) -> dict[str, Any]:
    driver.require()
    options = POSTGRES_OPTIONS | config.get("OPTIONS", {})
    if str(options["prepare_threshold"]).lower() in ("off", "none"):
        options["prepare_threshold"] = None
    elif not isinstance(options["prepare_threshold"], int):
        raise ImproperlyConfigured("prepare_threshold in DATABASE_URL must be a whole number, or off.")
    return {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True, **config, "OPTIONS": options}
