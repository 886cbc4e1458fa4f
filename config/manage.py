"""The entry point of both `manage.py` and `jobs-explorer`."""

import os
import sys

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    # JOBS_MODULES may name a module in the current folder. It goes last, so it shadows nothing installed.
    sys.path.append(os.getcwd())
    try:
        settings.INSTALLED_APPS  # noqa: B018 - Django would put off a mistake until it shows as a traceback
        execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(f"Configuration error: {error}")
