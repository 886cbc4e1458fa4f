import pytest
from django.db import OperationalError, connection

from jobs.api import stats

SEARCH = "pipelines/jobs/search"


@pytest.mark.parametrize("path", ["nope", "jobs/1/2/3", "docs/secret.py", "line%0Abreak", "%00%ff"])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_an_unknown_path_is_a_json_error(api, method, path):
    assert "no route" in api.error(404, method, path)


@pytest.mark.parametrize("method", ["GET", "PUT", "OPTIONS", "BREW"])
def test_a_wrong_method_names_the_right_one(api, method):
    assert "takes POST" in api.error(405, method, SEARCH)
    assert api.send(method, SEARCH)["Allow"] == "POST"


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b"\xff\xfe{\0}\0", b'{"query": "\xe9"}', b'{"query": "\\ud800"}', b"query=x"]
    + [b'{"args": %s}' % value for value in (b"[NaN]", b"[1e999]", b"[" * 100_000, b"[%s]" % (b"9" * 9_000))],
    ids=lambda body: ascii(body[:20]),
)
def test_a_body_that_cannot_be_read_is_bad_input(api, body):
    api.error(400, "POST", SEARCH, body)
    api.error(400, "POST", "jobs", b"[%s]" % body)


def test_json_is_read_as_clients_really_send_it(api):
    response = api.client.post(
        f"/api/{SEARCH}", '\ufeff{"query": {"from": 7}}\r\n', "text/plain", HTTP_ACCEPT="text/html"
    )
    assert response.json()["start"] == 7 and response["Cache-Control"] == "no-store"
    assert api.client.post(f"/api/{SEARCH}", {"query": "x"}).status_code == 415
    assert api.send("POST", SEARCH, HTTP_TRANSFER_ENCODING="chunked").status_code == 411


def test_a_database_that_is_away_gives_503_and_no_details(api, client):
    def away(*_):
        raise OperationalError('connection to "db.internal" failed')

    assert client.get("/api/health").json() == {"ok": True}
    with connection.execute_wrapper(away):
        for path in ("health", "dashboard", "metrics"):
            assert "db.internal" not in api.error(503, "GET", path)


def test_a_fault_of_ours_is_logged_and_not_shown(api, monkeypatch, caplog):
    monkeypatch.setattr(stats, "dashboard", lambda: {}["private"])
    api.client.raise_request_exception = False
    assert "private" not in api.error(500, "GET", "dashboard")
    assert any(record.exc_info and record.exc_info[0] is KeyError for record in caplog.records)


@pytest.mark.urls("tests.api.host_urls")
def test_a_host_keeps_its_prefix_its_routes_and_its_framework_settings(api, client, settings):
    settings.REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None, "EXCEPTION_HANDLER": "nowhere.handler"}
    assert api.client.get("/ops/api/dashboard").json()["ok"] is True
    assert client.get("/ops/api/dashboard").status_code == 401
    assert client.get("/ops/api/orders", follow=True).text == "the host's"
    assert client.get("/ops/api/order").json()["ok"] is False
    assert client.get("/ops/api/schema/").json()["servers"] == [{"url": "/ops/api"}]
    assert 'src="/ops/api/docs/start.js"' in client.get("/ops/api/", follow=True).text
