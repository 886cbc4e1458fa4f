"""How the whole installation is doing."""

from django.http import HttpResponse
from prometheus_client import generate_latest
from rest_framework.request import Request

from jobs.api import stats
from jobs.api.endpoint import Endpoint, Ok, PublicEndpoint, operation
from jobs.api.metrics import JobsCollector
from jobs.models import PausedQueue
from jobs.permissions import VIEW


class Overview(Ok):
    stats: stats.Stats


class Dashboard(Endpoint):
    @operation("getDashboard", "Counts over all queues", VIEW, reply=Overview)
    def get(self, request: Request) -> Ok:
        return Overview(stats.dashboard(), ok=True)


class Metrics(Endpoint):
    @operation("getMetrics", "Metrics for Prometheus", VIEW, reply=str)
    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(JobsCollector()), "text/plain; version=0.0.4; charset=utf-8")


class Health(PublicEndpoint):
    @operation("getHealth", "Whether this process can read its database")
    def get(self, request: Request) -> None:
        PausedQueue.objects.exists()
