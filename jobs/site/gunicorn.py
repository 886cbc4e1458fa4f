"""The web server's settings: `gunicorn --config python:jobs.site.gunicorn`."""

import gc
from typing import Any

from jobs.site import environment

wsgi_app = "jobs.site.wsgi:application"
preload_app = True
worker_class = "gthread"
workers = int(environment.number("WEB_CONCURRENCY", 2))
threads = 8
graceful_timeout = 10
limit_request_line = 0  # a search in a URL may be far longer than gunicorn's highest limit
control_socket_disable = True
loglevel = "warning"


def pre_fork(server: Any, worker: Any) -> None:
    # At the default threshold every page of records sets off several collections.
    gc.freeze()
    gc.set_threshold(20_000)
