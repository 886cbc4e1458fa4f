import re
import signal
import socket
from contextlib import suppress
from functools import partial

import pytest
import requests

from jobs.core.states import JOB_STATES
from jobs.models import ApiKey, Job
from tests.cli.handlers import add
from tests.support.servers import free_port
from tests.support.waiting import wait_until

SLOW = """
import time
from jobs import job

@job(name="cli_add", queue="cli_sums")
def add(seconds):
    time.sleep(seconds)
"""
VERSIONED = """
from jobs import job

@job(name="version_{version}", api=True)
def version():
    return {version}
"""


def log_in(url, log):
    session = requests.Session()
    session.trust_env = False
    session.get(f"{url}/admin/login/")
    form = {
        "username": re.search(r"Username: (\S+)", log)[1],
        "password": re.search(r"Password: (\S+)", log)[1],
        "csrfmiddlewaretoken": session.cookies["csrftoken"],
    }
    assert "/login/" not in session.post(f"{url}/admin/login/", form).url
    return session


def start_twice(site):
    servers = [site.start("serve", "--port", 0) for _ in range(2)]
    for server in servers:
        server.wait_for_log("is running at", timeout=120)
    [first] = [server for server in servers if "Password:" in server.log]
    return first, re.search(r"http://[\d.:]+", first.log)[0]


@pytest.mark.once
def test_two_first_starts_make_one_administrator_and_a_working_site(empty_site):
    server, url = start_twice(empty_site)
    assert "NoJobsRegistered" in server.log
    with log_in(url, server.log) as session:
        home = session.get(url)
        assert (home.status_code, home.url) == (200, f"{url}/jobs")
        assert session.get(f"{url}/static/admin/css/base.css").status_code == 200

    for server in empty_site.processes:
        server.kill()
    wait_until(lambda: not empty_site.survivors(), message="a killed `serve` left processes behind")


@pytest.mark.postgres
def test_starts_take_turns_on_postgres_too(site):
    server, url = start_twice(site)
    log_in(url, server.log).close()


@pytest.mark.once
def test_serve_runs_jobs_and_waits_for_them_until_a_second_signal(site):
    site.write_module("slow", SLOW)
    job = add.enqueue(600)
    server = site.serve()
    wait_until(lambda: job.state == "running")
    server.send_signal(signal.SIGINT)
    server.wait_for_log("Waiting for running work")
    assert job.state == "running"
    assert server.stop(signal.SIGINT) == 0
    assert (job.state, job.attempts) == ("ready", 0)
    wait_until(lambda: not site.survivors())


@pytest.mark.once
def test_reload_survives_a_syntax_error_and_brings_new_code_to_the_site_and_the_worker(site, admin_user):
    site.write_module("shop", "def broken(:")
    server = site.serve("--reload")
    server.wait_for_log("Waiting for the code to change")
    with requests.Session() as session:
        session.trust_env = False
        session.headers.update(apikey=ApiKey(user=admin_user).issue(), connection="close")

        def enqueue(handler):
            with suppress(requests.ConnectionError):  # The old server may drop a connection as it stops.
                return session.post(f"{server.url}/api/jobs", json={"handler": handler}).ok

        for version in (1, 2):
            (site.folder / "shop.py").write_text(VERSIONED.format(version=version))
            wait_until(partial(enqueue, handler := f"version_{version}"), interval=0.2)
            assert Job.objects.filter(handler=handler).first().wait(30).result == version
    assert server.stop() == 0
    wait_until(lambda: not site.survivors())


@pytest.mark.once
def test_a_busy_port_is_one_line_and_changes_nothing(empty_site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = empty_site.run("serve", "--port", taken.getsockname()[1], check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "--port" in result.stderr
    assert not (empty_site.folder / "var").exists()


@pytest.mark.once
def test_the_demo_shows_every_state_apart_from_any_real_database(empty_site):
    real = f"postgres://127.0.0.1:{free_port()}/real"
    server = empty_site.serve("--demo", DATABASE_URL=real)
    assert [path.name for path in (empty_site.folder / "var").iterdir()] == ["demo"]

    with log_in(server.url, server.log) as session:

        def search(query):
            reply = session.get(f"{server.url}/api/jobs", params={"q": query})
            return reply.json()["records"]

        for state in JOB_STATES:
            wait_until(lambda state=state: search(f"state:{state}"), message=state, interval=0.2)
        assert len({job["handler"] for job in search("state:failed")}) >= 3
        for handler in ("deliver_webhook", "load_total", "alert_on_call"):
            assert search(f"handler:{handler} AND state:succeeded"), handler
    assert server.stop() == 0

    again = empty_site.serve("--demo", "--no-worker")
    assert re.search("Password: .*", server.log)[0] in again.log
