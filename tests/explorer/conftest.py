import shutil
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import Group, User
from django.db import connections
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from jobs.declaring.registry import registry
from tests.explorer import shop

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(autouse=True)
def handlers(monkeypatch):
    registry.load()
    monkeypatch.setattr(registry, "handlers", {handler.name: handler for handler in shop.HANDLERS})
    monkeypatch.setattr(registry, "recurring", {})


@pytest.fixture
def staff(db):
    def make(group):
        user = User.objects.create_user(group.split()[-1], password="pass", is_staff=True)
        user.groups.add(Group.objects.get(name=group))
        return user

    return make


@pytest.fixture
def operator(client, staff):
    """The test client, logged in with every permission for jobs."""
    client.force_login(staff("Jobs operator"))
    return client


@pytest.fixture
def viewer(client, staff):
    client.force_login(staff("Jobs viewer"))
    return client


@pytest.fixture
def viewer_too(staff):
    """A second client, for comparing what a viewer and an operator see."""
    client = Client()
    client.force_login(staff("Jobs viewer"))
    return client


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, because Playwright keeps an event loop running in this thread."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH."
    expect.set_options(timeout=15_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)
        connections.close_all()


@pytest.fixture
def page(browser, live_server, operator, settings):
    """A logged-in tab. Anything in its console, such as a breach of the strict CSP, fails the test."""
    settings.JOBS_REFRESH_SECONDS = 0.5
    laptop = {"width": 1440, "height": 900}
    context = browser.new_context(base_url=live_server.url, viewport=laptop, reduced_motion="reduce")
    session = operator.cookies["sessionid"].value
    host = urlsplit(live_server.url).hostname
    context.add_cookies([{"name": "sessionid", "value": session, "domain": host, "path": "/"}])
    page = context.new_page()
    page.set_default_timeout(15_000)
    page.complaints = []
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    yield page
    context.close()
    assert page.complaints == []
