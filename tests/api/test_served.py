"""The API on the real web server, with curl and a browser."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from playwright.sync_api import sync_playwright

from jobs.transfer import import_records

pytestmark = pytest.mark.once
MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()
JOB_ID = "574930f5-b7af-4601-bfe4-47d77997fe8d"
ITEM_ID = "5f1d354b-3999-4b75-83dc-dc16a24fe166"
HANDLERS = """
from jobs import job

@job(name="send_receipt", queue="mailers", api=True)
def send_receipt(order_id): ...

@job(name="rss_feeds", api=True)
def collect(): ...
"""


def shell(script, **env):
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    env = os.environ | {"no_proxy": "*"} | env
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=True).stdout


def resembles(actual, shown):
    """The manual leaves keys out, and writes … for a value that varies."""
    if isinstance(shown, dict):
        return all(key in actual and resembles(actual[key], value) for key, value in shown.items())
    if isinstance(shown, list):
        return len(actual) == len(shown) and all(map(resembles, actual, shown))
    return shown in ("…", actual)


def test_the_manuals_examples_run_as_written_and_the_page_can_be_browsed(site):
    User.objects.create_superuser("alice")
    job = {"job_id": JOB_ID, "state": "failed", "label": "Periodic-Table-Project-X", "error": "TimeoutError"}
    import_records([job, {"work_item_id": ITEM_ID, "job_id": JOB_ID, "state": "failed"}])
    site.write_module("shop", HANDLERS)
    server = site.serve("--no-worker")
    env = {"API": f"{server.url}/api", "KEY": site.run("apikey", "alice").stdout.strip()}

    examples = re.findall(r"```sh\n(curl.*?)```\s+```json\n(.*?)```", MANUAL, re.S)
    assert len(examples) == MANUAL.count("```sh\ncurl") > 5
    for command, shown in examples:
        reply = shell(command, **env)
        assert resembles(json.loads(reply), json.loads(shown)), f"{command}\n{reply}"

    chunked = 'curl -X POST -T - -H "apikey: $KEY" $API/pipelines/jobs/search'
    assert json.loads(shell(f"""echo '{{"query": "label:absent"}}' | {chunked}""", **env))["count"] == 0
    browse(server.url, env["KEY"])


def browse(url, key):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems, addresses = [], []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"{url}/api/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator("#api_key_value").fill(key)
        page.get_by_role("button", name="Apply credentials").first.click()
        page.get_by_role("button", name="Close").first.click()
        page.get_by_text("Search jobs").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/pipelines/jobs/search") as reply:
            page.get_by_role("button", name="Execute").click()
        assert reply.value.status == 200 and not problems
        for system, chosen, is_dark in (
            ("dark", "auto", True),
            ("dark", "light", False),
            ("light", "dark", True),
        ):
            page.emulate_media(color_scheme=system)
            page.evaluate("theme => localStorage.setItem('theme', theme)", chosen)
            page.reload()
            assert page.evaluate("document.documentElement.classList.contains('dark-mode')") is is_dark
        assert all(address.startswith((url, "data:")) for address in addresses)
