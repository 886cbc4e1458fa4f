import logging

import pytest
from django.template.loader import render_to_string
from django.test import Client

from jobs.core.terminal import LogFormatter

PRODUCTION = {"BEHIND_TLS_PROXY": "true", "ALLOWED_HOSTS": "jobs.example.com"}


def log_in(password, **headers):
    return Client().post("/admin/login/", {"username": "admin", "password": password}, headers=headers)


@pytest.mark.once
def test_the_documented_production_settings_pass_the_deploy_check(empty_site):
    result = empty_site.run("check", "--deploy", "--fail-level", "WARNING", **PRODUCTION)
    assert "no issues" in result.stdout


def test_repeated_failed_logins_are_locked_out_whatever_address_they_claim(admin_user, settings):
    settings.AXES_ENABLED = True
    statuses = [log_in("wrong", x_forwarded_for=f"192.0.2.{n}").status_code for n in range(5)]
    assert statuses == [200, 200, 200, 200, 429]
    assert "Too many failed logins" in log_in("password").text


def test_behind_a_proxy_one_address_cannot_lock_out_another(admin_user, settings):
    settings.AXES_ENABLED = True
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    for n in range(5):
        log_in("wrong", x_forwarded_for=f"198.51.100.{n}, 192.0.2.1")
    assert log_in("password", x_forwarded_for="192.0.2.1").status_code == 429
    assert log_in("password", x_forwarded_for="192.0.2.2").status_code == 302


def test_pages_allow_only_the_sites_own_scripts(db, client):
    policy = client.get("/admin/login/").headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy


def test_an_unknown_host_is_refused_with_advice(db, client):
    response = client.get("/admin/login/", headers={"host": "other.example"})
    assert response.status_code == 400
    assert "ALLOWED_HOSTS" in response.text


def test_rqs_own_pages_are_off(admin_client):
    assert admin_client.get("/admin/django_rq/dashboard/").status_code == 404


@pytest.mark.parametrize("page", ["403", "403_csrf", "404", "500"])
def test_error_pages_need_no_request_or_database(page):
    assert "<h1>" in render_to_string(f"{page}.html")


def test_a_log_message_cannot_forge_a_line_or_drive_the_terminal():
    record = logging.makeLogRecord({"msg": "a\x1b[2J\rb\nERROR forged"})
    assert LogFormatter().format(record) == "a\\x1b[2J\\rb\n  ERROR forged"


def test_a_failed_login_is_logged_with_its_address_and_nothing_that_was_typed(admin_user, settings, caplog):
    settings.AXES_ENABLED = True
    log_in("wrong")
    (message,) = (record.message for record in caplog.records if record.name.startswith("axes"))
    assert "127.0.0.1" in message
    assert '"admin"' not in message
    assert "wrong" not in message
