"""Settings for the peers' admin pages: the same web server and middleware as the explorer has."""

import os

from jobs.site.settings import *  # noqa: F403
from jobs.site.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "django_tasks_db"]
RQ_QUEUES = {"default": {"URL": os.environ["REDIS_URL"]}}
RQ_SHOW_ADMIN_LINK = True
