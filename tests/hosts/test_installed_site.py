"""The README's first job, from the wheel and from a git URL, outside the checkout."""

import json
import re
import subprocess
import zipfile

import pytest
import requests

from tests.hosts.installing import Host, environment
from tests.support.servers import free_port
from tests.support.site import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.once

SHOP = """
from jobs import job

@job(queue="mailers", max_attempts=5)
def send_receipt(order_id: int) -> str:
    return f"Receipt for order {order_id}"
"""


def test_the_wheel_holds_two_packages_and_all_of_their_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    places = {"jobs": "jobs", "search/jobs_lucene": "jobs_lucene", "templates": "jobs/site/templates"}
    assert names == {
        f"{place}/{path.relative_to(ROOT / folder)}"
        for folder, place in places.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def git_url():
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    if head.returncode:
        pytest.skip("This is not a git checkout.")
    return f"git+{ROOT.as_uri()}@{head.stdout.strip()}"


@pytest.fixture
def installed(request, wheel, tmp_path):
    package = git_url() if getattr(request, "param", None) == "git" else wheel
    with environment("alone", package) as programs, Host(tmp_path, programs) as site:
        site.program = [programs / "jobs-explorer"]
        yield site


@pytest.mark.parametrize("installed", ["wheel", "git"], indirect=True)
def test_serve_runs_the_first_job(installed):
    installed.write_module("shop", SHOP)
    server = installed.serve()
    job_id = installed.run("jobs", "enqueue", "shop.send_receipt", "[42]").stdout.strip()
    with requests.Session() as session:
        session.trust_env = False
        session.headers["apikey"] = installed.run("apikey", "admin").stdout.strip()

        def succeeded():
            job = session.get(f"{server.url}/api/jobs/{job_id}").json()["job"]
            return job["state"] == "succeeded" and job

        assert wait_until(succeeded, interval=0.1)["result"] == "Receipt for order 42"
        assert "openapi" in json.loads(session.get(f"{server.url}/api/schema").text)
        missing = session.get(f"{server.url}/no-such-page")
        stylesheet = re.search(r'href="(/static/site/[^"]+\.css)', missing.text)[1]
        assert (missing.status_code, session.get(server.url + stylesheet).status_code) == (404, 200)
    assert server.stop() == 0


def test_postgresql_without_a_driver_says_what_to_install(installed):
    result = installed.run("migrate", check=False, DATABASE_URL=f"postgres://127.0.0.1:{free_port()}/jobs")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "django-jobs-explorer[postgres]" in result.stderr
