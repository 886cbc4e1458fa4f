"""The demo: example jobs that work on Python's own library, a day of history, and a live workload."""

import os
import sys
from typing import NoReturn

from django.conf import settings

# Holds the id of the process that was restarted, so that no other can inherit its meaning.
MARK = "JOBS_DEMO_PROCESS"


def is_active() -> bool:
    return os.environ.get(MARK) == str(os.getpid())


def restart_inside(arguments: list[str]) -> NoReturn:
    """Run the command again, with settings that cannot reach any real database or Redis."""
    real = ("DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE", "BEHIND_TLS_PROXY", "SECRET_KEY")
    environment = {name: value for name, value in os.environ.items() if name not in real}
    environment |= {
        "JOBS_DATA_DIR": str(settings.JOBS_DATA_DIR / "demo"),
        "JOBS_MODULES": "jobs.site.demo.tasks",
        MARK: str(os.getpid()),
        "JOBS_AUTO_PRUNE": "on",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    os.execve(sys.executable, [sys.executable, "-P", "-m", "jobs.site", *arguments], environment)
