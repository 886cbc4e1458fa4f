"""The search bar's completions. In these texts, | stands for the caret."""

import random

import pytest

from jobs.searching import complete, completion, parse_jobs
from tests.search.rows import NOW, store
from tests.search.test_language import PIECES

pytestmark = pytest.mark.django_db


def offered(text):
    found = complete(text.replace("|", ""), text.index("|"))
    return [f"{offer.text[: offer.caret]}|{offer.text[offer.caret :]}" for offer in found]


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("|", "state:|"),
        ("lab|", "label:|"),
        ("state:fa|", "state:failed |"),
        ("State: FA|", "State: failed |"),
        ("state:failed qu|", "state:failed AND queue:|"),
        ("state:failed |", "state:failed AND state:|"),
        ("state:failed OR qu|", "state:failed OR queue:|"),
        ("state:failed -qu|", "state:failed -queue:|"),
        ("state:failed NOT qu|", "state:failed NOT queue:|"),
        ("(cat OR dog) hand|", "(cat OR dog) AND handler:|"),
        ("state:(failed canc|)", "state:(failed OR cancelled|)"),
        ("queue:ma|xx AND cat", "queue:mailers| AND cat"),
        ("label:tig|", 'label:"Tiger cub" |'),
        ('label:"tiger c|', 'label:"Tiger cub" |'),
        ("tags:|", 'tags:"prod" |'),
        ("error:time|", "error:TimeoutError |"),
        ("updated:[-1d|", "updated:[-1d TO now] |"),
        ("priority:h|", "priority:high |"),
    ],
)
def test_fields_and_values_are_completed(typed, first):
    failed = {"stored_state": "failed", "error_kind": "TimeoutError: after # ms"}
    store({"queue": "mailers", "label": "Tiger cub", "tags": ["prod"], **failed})
    assert offered(typed)[0] == first


def test_three_letters_also_find_a_value_that_only_old_jobs_have(monkeypatch):
    monkeypatch.setattr(completion, "RECENT_JOBS", 2)
    store({"label": "a (b)", "created": NOW.replace(year=2020)}, {"label": "new"}, {"label": "new"})
    [text] = offered('label:"a (|')
    assert parse_jobs(text.replace("|", "")).count() == 1


def test_any_text_can_be_completed():
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(chance.choices([*PIECES, "\x00", "\n"], k=chance.randint(0, 7)))
        offers = complete(text, chance.randint(-1, len(text) + 1))
        assert len(offers) <= 12
        assert all(offer.label in offer.text[: offer.caret] for offer in offers)
