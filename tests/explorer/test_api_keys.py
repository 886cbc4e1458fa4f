"""Issuing and revoking API keys in the admin."""

import re
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission, User
from django.db.models import F
from playwright.sync_api import expect

from jobs.models import ApiKey
from tests.explorer.screen import button, link, serious_faults

ADD = "/admin/jobs/apikey/add/"


def new_form(client, address=ADD):
    nonce = re.search(r'name="nonce" value="(\w+)"', client.get(address).text)[1]
    return {"username": "admin", "name": "ci", "nonce": nonce}


def secret_in(response):
    return re.search(r"jobs_\w{48}", response.text)[0]


def test_a_form_that_is_sent_twice_makes_one_key_and_shows_it_both_times(admin_client):
    form = new_form(admin_client)
    first, second = (secret_in(admin_client.post(ADD, form)) for _ in range(2))
    assert first == second
    assert ApiKey.objects.get().digest == ApiKey.digest_of(first)
    assert LogEntry.objects.count() == 1
    assert secret_in(admin_client.post(ADD, new_form(admin_client))) != first


def test_an_old_form_does_not_show_its_key_again(admin_client):
    form = new_form(admin_client)
    secret = secret_in(admin_client.post(ADD, form))
    ApiKey.objects.update(created=F("created") - timedelta(minutes=1))
    again = admin_client.post(ADD, form, follow=True).text
    assert "already issued" in again and secret not in again
    assert ApiKey.objects.count() == 1


def test_a_link_cannot_choose_the_nonce(admin_client):
    assert new_form(admin_client, f"{ADD}?nonce=chosen")["nonce"] != "chosen"


def test_revoking_needs_the_permission_and_ones_own_key(operator, admin_user):
    user = User.objects.get(username="operator")
    own, other = ApiKey(user=user), ApiKey(user=admin_user)
    own.issue(), other.issue()

    def revoke(key):
        return operator.post(f"/admin/jobs/apikey/{key.id}/revoke/").status_code

    assert revoke(own) == 403
    user.user_permissions.add(Permission.objects.get(codename="change_apikey"))
    assert (revoke(other), revoke(own)) == (404, 302)
    assert list(ApiKey.objects.filter(revoked=None)) == [other]


@pytest.mark.once
def test_on_a_phone_a_new_key_is_whole_and_can_be_copied_and_revoked(page):
    User.objects.update(is_superuser=True)
    page.set_viewport_size({"width": 360, "height": 700})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(ADD)
    button(page, "Save").dblclick()
    key = page.locator("#new-key")
    assert key.evaluate("(e) => e.scrollWidth <= e.clientWidth && e.getBoundingClientRect().right <= 360")
    button(page, "Copy").click()
    expect(page.get_by_role("status")).to_have_text("Copied.")
    assert ApiKey.objects.get().digest == ApiKey.digest_of(page.evaluate("navigator.clipboard.readText()"))
    expect(link(page, "Try it on the API’s page")).to_have_attribute("href", "/api/docs")
    assert serious_faults(page) == []
    link(page, "All API keys").click()
    expect(link(page, "Revoke")).to_be_in_viewport(ratio=1)
    link(page, "Revoke").click()
    button(page, "Revoke this key").click()
    expect(page.locator("#result_list")).to_contain_text("Revoked")
