"""What `serve` does: prepare the database, then run the web server and a worker."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db import connection

from jobs.cli import guard, output
from jobs.declaring.registry import registry
from jobs.errors import NoJobsRegistered
from jobs.site import private, services
from jobs.site.services import Service

HOST = "127.0.0.1"
ADMINISTRATOR = "admin"


def serve(port: int, with_demo: bool, with_worker: bool, reload: bool) -> int:
    if not reload:  # With it, the worker reports a mistake in the code and waits for the fix.
        registry.load()
    with _listen(port) as listener, ExitStack() as files:
        _prepare(with_demo)
        number = listener.fileno()
        web = (
            services.module("jobs.site.web_reloader", str(number)) if reload else services.web_server(number)
        )
        wanted = [Service("web server", web, sockets=[number])]
        work = services.module("jobs.site", "jobs", "work", *["--reload"] * reload)
        if with_worker and with_demo:
            # On the terminal, its log would soon push the login out of sight.
            log = files.enter_context(open(settings.JOBS_DATA_DIR / "worker.log", "w"))
            output.note(f"The worker logs to {log.name}")
            wanted.append(Service("worker", [*work, "--processes=3"], output=log))
        elif with_worker and (reload or registry.handlers or registry.finders):
            wanted.append(Service("worker", work))
        elif with_worker:
            output.note(f"No worker was started. {NoJobsRegistered()}")
        return services.run(wanted, lambda: _announce(listener.getsockname()[1]), patient=not with_demo)


def _prepare(with_demo: bool) -> None:
    with _one_at_a_time():
        call_command("migrate", interactive=False, verbosity=0)
        guard.require_database()
        password = _prepare_demo() if with_demo else _make_first_user()
    connection.close()
    if password:
        print(f"Username: {ADMINISTRATOR}\nPassword: {password}", flush=True)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port), backlog=2048)
    except OSError as error:
        reason = error.strerror.partition(" (")[0] if error.strerror else error
        raise CommandError(f"Cannot listen on port {port}: {reason}. Choose another with --port.") from None


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Two starts at once must not both migrate, nor both make an administrator."""
    if connection.vendor == "sqlite":
        with private.lock(settings.JOBS_DATA_DIR / "start.lock"):
            yield
    else:
        with closing(connection.copy()) as holder:
            holder.set_autocommit(False)
            holder.cursor().execute("SELECT pg_advisory_xact_lock(hashtext('jobs serve'))")
            yield


def _prepare_demo() -> str:
    from jobs.site.demo import setup  # importing it declares the demo's jobs

    return setup.prepare(ADMINISTRATOR)


def _make_first_user() -> str | None:
    if User.objects.exists():
        return None
    password = secrets.token_urlsafe(15)
    User.objects.create_superuser(ADMINISTRATOR, password=password)
    return password


def _announce(port: int) -> bool:
    """Print the address once the site answers there."""
    try:
        with closing(HTTPConnection(HOST, port, timeout=1)) as client:
            client.request("HEAD", "/")
            client.getresponse()
    except OSError:
        return False
    print(f"Jobs Explorer is running at http://{HOST}:{port}/jobs (Ctrl-C stops it)", flush=True)
    return True
