"""The entry point of both `manage.py` and `jobs-explorer`."""

import gc
import os
import sys
from argparse import ArgumentParser


def main(settings: str = "jobs.site.settings") -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings)
    # JOBS_MODULES may name a module in the current folder. It goes last, so it shadows nothing installed.
    sys.path.append(os.getcwd())
    # Start-up makes many objects and no garbage; looking for some would take a third of its time.
    gc.disable()
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line, handle_default_options

    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    handle_default_options(parser.parse_known_args()[0])
    try:
        django.setup()
        gc.freeze()
        gc.enable()
        execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(f"Configuration error: {error}")
