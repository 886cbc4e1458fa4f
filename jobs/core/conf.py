"""The JOBS_ settings, with their defaults."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "JOBS_MODULES": (),
    "JOBS_MIDDLEWARE": (),
    "JOBS_REFRESH_SECONDS": 3,
    "JOBS_LEASE_SECONDS": 30,
    "JOBS_HANDLER_CONNECTIONS": 10,
    "JOBS_MAX_MEMORY_GROWTH_MB": 512,
    "JOBS_KEEP_COMPLETED_DAYS": 7,
    "JOBS_KEEP_FAILED_DAYS": 30,
    "JOBS_AUTO_PRUNE": False,
}


def setting(name: str) -> Any:
    return getattr(settings, name, DEFAULTS[name])
