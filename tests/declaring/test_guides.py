"""The guides' code, as it is printed, in the situations that they describe."""

import json
import re
import sys
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
from django.contrib.auth.models import User
from django.core import mail
from django.test import Client

from jobs.models import Job
from jobs.testing import run_jobs

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
pytestmark = [pytest.mark.django_db, pytest.mark.once]


def blocks(guide):
    return re.findall(r"```\w+\n(.*?)```", (GUIDES / guide).read_text(), re.DOTALL)


@pytest.fixture
def receiver(monkeypatch):
    """A customer's endpoint. `replies` has the statuses to give for an event, before 200."""

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["id"]
            server.received.append((event, self.headers["Idempotency-Key"]))
            self.send_response((server.replies.get(event) or [200]).pop(0))
            self.send_header("Retry-After", "30")
            self.end_headers()

        def log_message(self, *details): ...

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.received, server.replies = [], {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_webhooks_arrive_in_order_and_one_customers_trouble_delays_no_other(module, receiver):
    tasks = module(blocks("webhooks.md")[0])
    receiver.replies = {"a1": [429] * 9 + [500], "a2": [410]}
    for customer, event in [(1, "a1"), (1, "a2"), (1, "a3"), (2, "b1"), (2, "b2")]:
        tasks.publish(customer, f"http://127.0.0.1:{receiver.server_port}/", {"id": event})
    run_jobs()
    assert sorted(event for event, _ in receiver.received) == ["a1", "b1", "b2"]
    run_jobs(delayed=True)
    assert [event for event, _ in receiver.received[3:]] == ["a1"] * 10 + ["a2", "a3"]
    assert len(set(receiver.received)) == 5
    [failed] = Job.objects.search("label:customer-1 AND state:failed")
    assert failed.args[1] == {"id": "a2"}


@pytest.fixture
def pipeline(module, monkeypatch):
    def read_page(page):
        if page in shop.broken:
            raise OSError
        return [SimpleNamespace(amount=Decimal("1.10"))] * page

    shop = SimpleNamespace(
        sales=SimpleNamespace(count_pages=lambda: 3, read_page=read_page),
        ledger=SimpleNamespace(post=Mock(return_value=17)),
        broken=set(),
    )
    monkeypatch.setitem(sys.modules, "shop", shop)
    shop.tasks = module(blocks("pipeline.md")[0])
    return shop


def states():
    return dict(Job.objects.live().filter(handler__in=["load", "alert"]).values_list("handler", "state"))


def test_the_pipeline_posts_once_though_its_mail_fails(pipeline, monkeypatch):
    monkeypatch.setattr(pipeline.tasks, "send_mail", Mock(side_effect=[OSError, 1]))
    first = pipeline.tasks.extract.enqueue()
    run_jobs(delayed=True)
    assert states() == {"load": "succeeded", "alert": "cancelled"}
    pipeline.ledger.post.assert_called_once_with(Decimal("3.30"))
    assert Job.objects.search(f"workflow_id:{first.id}").count() == 6


@pytest.mark.filterwarnings("ignore:.* will not have a default mailer")
def test_the_pipeline_alerts_and_resumes_when_the_failed_page_is_retried(pipeline, caplog):
    pipeline.broken.add(1)
    pipeline.tasks.extract.enqueue()
    run_jobs(delayed=True)
    assert states() == {"load": "notReady", "alert": "succeeded"}
    assert "1 pages of sales failed" in caplog.text
    pipeline.broken.clear()
    Job.objects.get(state="failed").retry()
    run_jobs(raise_errors=True)
    assert [message.subject for message in mail.outbox] == ["Posted 3.30"]


def test_the_export_shows_its_progress_and_can_be_cancelled(module, settings, tmp_path, client):
    tasks, views, template = blocks("export.md")
    tasks = module(tasks, "export_tasks")
    module(views.replace("from .tasks", "from export_tasks"), "export_views")
    (tmp_path / "export.html").write_text(template)
    settings.ROOT_URLCONF, settings.MEDIA_ROOT = "export_views", tmp_path
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path, *settings.TEMPLATES[0]["DIRS"]]}]
    client.force_login(User.objects.create(username="ann", is_superuser=True))
    other = Client()
    other.force_login(User.objects.create(username="bob"))

    page = client.post("/exports/").url
    assert client.post("/exports/").url == page
    assert "Waiting to start" in client.get(page).text
    assert other.post(f"{page}cancel/").status_code == 404
    assert "ended as cancelled" in client.post(f"{page}cancel/", follow=True).text

    page = client.post("/exports/").url
    with patch.object(tasks, "default_storage", Mock(save=Mock(side_effect=OSError))):
        run_jobs()
    assert '<progress value="2" max="2">' in client.get(page).text
    run_jobs(delayed=True, raise_errors=True)
    assert "Download" in client.post(f"{page}cancel/", follow=True).text
    assert client.get(f"{page}?download").getvalue().count(b"\r\n") == 2
