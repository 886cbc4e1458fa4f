"""The real SDKs, from a request through the enqueue to real workers.

Each transport holds what it is given in memory until it is flushed, so what is not flushed is missed here.
"""

import json

import pytest

from jobs.models import Job

pytestmark = pytest.mark.once
SETTINGS = """
import json, os
from jobs.site.settings import *

ROOT_URLCONF = "shop"
ALLOWED_HOSTS = ["testserver"]

def record(*entries):
    with open("sent.jsonl", "a") as file:
        file.write("".join(json.dumps(entry) + "\\n" for entry in entries))
"""
SHOP = """
import os, time
from django.http import HttpResponse
from django.urls import path
from jobs import RetryLater, current, job

@job(name="first", priority=10)
def first():
    sign_in()
    second.spawn("".join(reversed("2retnuh")))

@job(name="second", max_attempts=1)
def second(password):
    raise KeyError("plain")

@job(name="coroutine", max_attempts=1)
async def coroutine():
    sign_in()
    raise KeyError("async")

@job(name="alone", max_attempts=1, isolated=True)
def alone():
    raise KeyError("isolated")

@job(name="later")
def later():
    raise RetryLater(3600)

@job(name="slow", max_attempts=1, timeout=0.2)
def slow():
    time.sleep(30)

@job(name="dies", max_attempts=1, isolated=True)
def dies():
    os._exit(3)

def buy(request):
    for handler in (first, coroutine, alone, later, slow, dies):
        handler.enqueue()
    return HttpResponse()

urlpatterns = [path("buy", buy)]
"""
REQUEST = """
from django.core.wsgi import get_wsgi_application
from django.test import RequestFactory
def request():
    response = get_wsgi_application()(RequestFactory().get("/buy").environ, lambda *_: None)
    assert list(response) == [b""]
    response.close()
"""
SENTRY = """
import sentry_sdk

class Memory(sentry_sdk.Transport):
    held = []
    os.register_at_fork(after_in_child=held.clear)

    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type == "event":
                self.held.append({"event": item.payload.json})
            elif item.type == "span":
                self.held.extend({"span": span} for span in item.payload.json["items"])
            elif item.type == "transaction":  # Version 2's form.
                span = item.payload.json["contexts"]["trace"] | {"name": item.payload.json["transaction"]}
                status = "error" if "error" in span.get("status", "") else "ok"
                self.held.append({"span": span | {"status": status}})

    def flush(self, timeout, callback=None):
        record(*self.held)
        self.held.clear()

sentry_sdk.init("http://key@127.0.0.1/1", transport=Memory, traces_sample_rate=1, release="1")
"""
OPENTELEMETRY = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

class Memory(SpanExporter):
    def export(self, spans):
        record(*(json.loads(span.to_json()) for span in spans))

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(Memory(), schedule_delay_millis=600_000))
trace.set_tracer_provider(provider)
JOBS_MIDDLEWARE = ["jobs.middleware.opentelemetry.OpenTelemetryMiddleware"]
"""


def traced(site, settings, sign_in, request):
    (site.folder / "traced.py").write_text(SETTINGS + settings)
    site.env["DJANGO_SETTINGS_MODULE"] = "traced"
    site.write_module("shop", f"{SHOP}\ndef sign_in():\n    {sign_in}")
    site.run("shell", "-c", REQUEST + request)
    site.run("jobs", "work", "--burst", "--processes", "1")
    return [json.loads(line) for line in (site.folder / "sent.jsonl").read_text().splitlines()]


def test_sentry_gets_each_failure_once_in_the_requests_trace_with_no_set_up(site):
    sent = traced(site, SENTRY, "import sentry_sdk; sentry_sdk.set_user({'id': current().name})", "request()")
    events = [entry["event"] for entry in sent if "event" in entry]
    spans = {entry["span"]["name"]: entry["span"] for entry in sent if "span" in entry}
    by_job = {event["tags"]["job_name"]: event for event in events}
    assert len(events) == len(by_job)
    frames = by_job["second"]["exception"]["values"][0]["stacktrace"]["frames"]
    assert [frame["function"] for frame in frames if "hunter2" in str(frame.get("vars"))] in ([], ["second"])
    assert by_job["second"]["exception"]["values"][0]["type"] == "KeyError"
    assert by_job["second"]["tags"]["job_id"] == str(Job.objects.get(handler="second").id)
    assert {name: event.get("user", {}).get("id") for name, event in by_job.items()} == {
        "second": None,
        "coroutine": "coroutine",
        "alone": None,
        "slow": None,
        "dies": None,
    }
    trace_id = spans["/buy"]["trace_id"]
    assert {spans[name]["trace_id"] for name in ("first", "second", "coroutine", "alone", "later")} == {
        trace_id
    }
    assert {by_job[name]["contexts"]["trace"]["trace_id"] for name in ("second", "alone")} == {trace_id}
    assert spans["second"]["parent_span_id"] == spans["first"]["span_id"]
    assert [spans[name]["status"] for name in ("first", "later", "second")] == ["ok", "ok", "error"]


def test_an_opentelemetry_trace_runs_from_the_request_through_each_enqueue_to_each_attempt(site):
    request = "import traced\nwith traced.trace.get_tracer('web').start_as_current_span('GET'): request()"
    spans = traced(site, OPENTELEMETRY, "pass", request)
    by_id = {span["context"]["span_id"]: span for span in spans}
    named = {span["name"]: span for span in spans}

    def ancestry(span):
        return [span["name"], *(ancestry(by_id[span["parent_id"]]) if span["parent_id"] else ())]

    assert ancestry(named["second"]) == ["second", "enqueue", "first", "enqueue", "GET"]
    assert ancestry(named["alone"]) == ["alone", "enqueue", "GET"]
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    failed = {span["name"] for span in spans if span["status"]["status_code"] == "ERROR"}
    assert (failed, "later" in named) == ({"second", "coroutine", "alone", "slow"}, True)
    assert named["coroutine"]["events"][0]["attributes"]["exception.type"] == "KeyError"
    assert named["first"]["attributes"]["messaging.message.id"] == str(Job.objects.get(handler="first").id)
