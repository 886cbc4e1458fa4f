"""Runs the commands of the project in project.py."""

import sys

from tests.support.site import ROOT, Site


class Project(Site):
    program = (sys.executable, "-m", "django")

    def __init__(self, folder, database_url, redis_url, **env):
        super().__init__(
            folder,
            DJANGO_SETTINGS_MODULE="tests.rq.project",
            PYTHONPATH=f"{folder}:{ROOT}",
            DATABASE_URL=database_url,
            REDIS_URL=redis_url,
            RQ_LEDGER=f"{folder}/ledger",
            **env,
        )
