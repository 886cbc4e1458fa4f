"""Runs the web server, and starts it again when the code changes: `python -m jobs.site.web_reloader FD`."""

import sys
from contextlib import suppress

import django

from jobs.declaring.registry import registry
from jobs.site import services


def main(listener: int) -> int:
    django.setup()
    from jobs.worker.reload import run_reloading  # It imports models.

    with suppress(Exception):  # Imported only so that they are watched. The worker reports their errors.
        registry.load()
    # The servers share the socket, so a request waits for the new one.
    return run_reloading(services.web_server(listener), overlap=True, pass_fds=[listener])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
