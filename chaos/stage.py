"""A throwaway installation on loopback, which this process also uses."""

import os
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import django
from django.core.management import call_command

from tests.support.proxy import Proxy
from tests.support.servers import Postgres, Redis
from tests.support.site import Site


@dataclass
class Stage:
    site: Site
    redis: Redis
    # None on SQLite.
    postgres: Postgres | None
    # Between the workers and PostgreSQL, if they are to be distant from it.
    proxy: Proxy | None


@contextmanager
def set_up(sqlite, delay=None, **settings):
    """Models can be imported only inside this."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobs-chaos-")))
        redis = stack.enter_context(Redis())
        postgres = None if sqlite else stack.enter_context(Postgres(durable=True))
        for name in [name for name in os.environ if name.startswith("JOBS_")]:
            del os.environ[name]
        env = {
            "DATABASE_URL": postgres.url if postgres else "",
            "REDIS_URL": redis.url,
            "JOBS_DATA_DIR": str(folder / "var"),
            "JOBS_MODULES": "chaos.handlers,chaos.flows",
            **{name: str(value) for name, value in settings.items()},
        }
        os.environ.update(env, DJANGO_SETTINGS_MODULE="jobs.site.settings")
        django.setup()
        call_command("migrate", verbosity=0)
        proxy = None
        if postgres and delay is not None:
            proxy = stack.enter_context(Proxy(postgres.url, delay))
            env["DATABASE_URL"] = proxy.url
        yield Stage(stack.enter_context(Site(folder, **env)), redis, postgres, proxy)
