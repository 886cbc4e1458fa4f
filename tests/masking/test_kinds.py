"""Failures of one cause share a kind, and failures of different causes do not."""

import random
import string

import pytest

from jobs.masking import MASK, error_kind

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    "template",
    [
        "HTTP {} from gateway",
        "HTTPError: {} Server Error: for url: https://api.example/v1",
        "HTTPError: HTTP Error {}: no",
        "ApiError: status_code={}",
        "APIError: Error code: {} - overloaded",
        "OSError: [Errno {}] failed",
        "Command 'x' returned non-zero exit status {}.",
    ],
)
def test_a_status_code_tells_causes_apart(template):
    assert error_kind(template.format(429)) != error_kind(template.format(503))


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("OSError: cannot open /srv/in/alpha.csv", "OSError: cannot open #"),
        ("OSError: cannot open in/beta.csv: gone", "OSError: cannot open #: gone"),
        ("OSError: [Errno 2] No such file: '/srv/my files/a'", "OSError: [Errno 2] No such file: '#'"),
        ("OSError: cannot open C:\\new\\table", "OSError: cannot open #"),
        ("E: 404 Not Found: https://shop.example/users/ann?x=y", "E: 404 Not Found: https://shop.example/#"),
        ("Http404: no order 429 for ann@example.com\nmore", "Http404: no order # for #"),
        ("E: query returned 503 rows", "E: query returned # rows"),
        (f"E: rejected {MASK}", "E: rejected #"),
        ("E: no object PqzTkLwXyAbCde", "E: no object #"),
        ("E: HTTPSConnectionPool and/or getUserById: 'user_profile'",) * 2,
    ],
)
def test_ids_and_files_are_blanked(error, kind):
    assert error_kind(error) == kind


def test_generated_ids_make_one_kind():
    chance = random.Random(1)
    ids = ["".join(chance.choices(string.ascii_letters, k=14)) for _ in range(500)]
    assert {error_kind(f"E: No such customer: cus_{id}") for id in ids} == {"E: No such customer: #"}
