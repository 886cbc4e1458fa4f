import json

import pytest
from django.contrib.auth.models import Permission, User
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections
from django.test import Client

from jobs.engine import operate
from jobs.models import ApiKey
from tests.support import sample_jobs


class Api:
    """A client with a key. `status` is the one that the reply must have; the reply's JSON is returned."""

    def __init__(self, user):
        self.user = user
        self.key = ApiKey(user=user).issue()
        self.client = Client(headers={"apikey": self.key}, enforce_csrf_checks=True)

    def send(self, method, path, body=b"", **extra):
        content = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.generic(method, f"/api/{path}", content, "application/json", **extra)

    def call(self, method, path, body=b"", status=200):
        response = self.send(method, path, body)
        assert response.status_code == status, response.content
        return response.json()

    def get(self, path, **parameters):
        response = self.client.get(f"/api/{path}", parameters)
        assert response.status_code == 200, response.content
        return response.json()

    def post(self, path, body=b"", status=200):
        return self.call("POST", path, body, status)

    def error(self, status, method, path, body=b""):
        reply = self.call(method, path, body, status)
        assert reply.keys() == {"ok", "error"} and reply["ok"] is False
        return reply["error"]


@pytest.fixture
def sample(db, monkeypatch):
    monkeypatch.setattr(operate, "START_WITHIN_SECONDS", 0)
    return sample_jobs.declare(monkeypatch)


@pytest.fixture
def application():
    """The site, in the test's own transaction."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield WSGIHandler()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def api(sample):
    return Api(User.objects.create_superuser("root"))


@pytest.fixture
def api_with(sample):
    def make(*codenames):
        user = User.objects.create_user(f"user{User.objects.count()}")
        user.user_permissions.set(
            Permission.objects.filter(content_type__app_label="jobs", codename__in=codenames)
        )
        return Api(user)

    return make
