"""No spelling of a secret survives masking, and ordinary text does."""

import base64
import html
import inspect
import json
import random
import re
import shlex
import string
from dataclasses import dataclass
from subprocess import CalledProcessError
from urllib.parse import quote, quote_plus
from uuid import UUID

import pytest

from jobs import masking
from jobs.masking import MASK, hide_secrets

pytestmark = pytest.mark.once


@dataclass
class Login:
    word: str


SPELLINGS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda secret: repr(secret.encode()),
    "json": json.dumps,
    "repr of json": lambda secret: repr(json.dumps(json.dumps(secret))),
    "url": lambda secret: quote(secret, safe=""),
    "form": quote_plus,
    "url twice": lambda secret: quote(quote_plus(secret)),
    "html": html.escape,
    "shell": shlex.quote,
    "sql": lambda secret: secret.replace("'", "''"),
    "regex": re.escape,
    "upper": str.upper,
    "lower": str.lower,
    "hex": lambda secret: secret.encode().hex(),
    "base64": lambda secret: base64.b64encode(secret.encode()).decode(),
    "basic": lambda secret: base64.b64encode(f"ann1:{secret}".encode()).decode(),
    "base64 of json": lambda secret: base64.urlsafe_b64encode(json.dumps([secret]).encode()).decode(),
    "base64 in a url": lambda secret: quote_plus(base64.b64encode(secret.encode())),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_spelling_of_a_secret_argument_is_left(spelling):
    chance = random.Random(spelling)
    alphabet = string.ascii_letters * 2 + string.digits + string.punctuation + " éßЖ密😀\n"
    for _ in range(100):
        secret = "".join(chance.choices(alphabet, k=chance.choice([8, 12, 40, 300])))
        masked = hide_secrets(f"E: << {SPELLINGS[spelling](secret)} >>", [([secret], {}, [0])])
        # Only the quotes, spaces and backslashes at a secret's ends may stay.
        left = re.sub(r"^E: << b?| >>$|%(25)?(2[027B]|0A)|&#x27;|&quot;|(\\|%(25)?5C)[nrtNRT]?", "", masked)
        assert not re.search(r"\w", left), (secret, masked)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("rejected Zq7-hunter2-Xk", f"rejected {MASK}"),
        ("rejected Zq7-hunt...", f"rejected {MASK}..."),
        ("rejected Zq7-… ending 2-Xk", f"rejected {MASK}… ending {MASK}"),
        (f"bad {Login('Zq7-hunter2-Xk')}", f"bad Login(word='{MASK}')"),
        (
            str(CalledProcessError(1, ["false", "-p", "Zq7-hunter2-Xk"])),
            f"Command '['false', '-p', '{MASK}']' returned non-zero exit status 1.",
        ),
        ("ann has no order 1234", "ann has no order 1234"),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        (["ann", "Zq7-hunter2-Xk", 1234], {}, [1]),
        (["ann"], {"api_key": "Zq7-hunter2-Xk"}, []),
        ([{"user": "ann", "login": [{"clientSecret": {"a": "Zq7-hunter2-Xk"}}]}], None, []),
        (["postgres://ann:Zq7-hunter2-Xk@db/shop"], None, []),
        ([["mysql", "--password", "Zq7-hunter2-Xk", "ann"]], None, []),
        ([[{"name": "DB_PASSWORD", "value": "Zq7-hunter2-Xk"}]], None, []),
        ([], {"device_tokens": {"Zq7-hunter2-Xk": "ios"}}, []),
        (['{"token": "Zq7-hunter2-Xk"}'], None, []),
        ([7, "Zq7-hunter2-Xk"], None, None),
        (["ann", "Zq7-hunter2-Xk"], None, [~1]),
        (["ann"], None, [], {"topic": "order", "api_key": "Zq7-hunter2-Xk"}),
        (["ann", base64.b64encode(b"Zq7-hunter2-Xk").decode()], None, [1]),
    ],
)
def test_a_secret_is_found_wherever_the_arguments_hold_it(error, expected, call):
    assert hide_secrets(error, [call]) == expected


def test_a_secret_is_found_as_the_type_that_its_handler_received():
    chance = random.Random(1)
    for _ in range(100):
        key, token = chance.randbytes(chance.choice([16, 32])), UUID(int=chance.getrandbits(128))
        call = ([], {"secret": base64.b64encode(key).decode(), "token": str(token)}, [])
        assert hide_secrets(f"{key.hex()}, {token.hex}.", [call]) == f"{MASK}, {MASK}."
        assert not re.search(r"\w", hide_secrets(repr(key)[1:], [call])), key


def test_each_of_many_texts_loses_its_own_secrets():
    texts = ["push Zq7-hunter2-Xk", "", "password=", "push ann", "Zq7-hunter2-Xk token=abc"]
    expected = [f"push {MASK}", "", "password=", "push ann", f"{MASK} token={MASK}"]
    assert masking.hide_in_each(texts, [(["ann", "Zq7-hunter2-Xk"], {}, [1])]) == expected


def test_short_secrets_and_numbers_are_hidden_without_spoiling_other_words():
    call = ([], {"pin": 4821, "password": "ab", "max_tokens": 812}, [])
    assert hide_secrets("about 812: 4821 and 'ab'", [call]) == f"about 812: {MASK} and '{MASK}'"


def test_a_generated_value_is_hidden_whatever_its_parameter_is_called():
    key = "9944b09199c62bcf9418ad846dd0e4bb"
    assert hide_secrets(f"no {key} in a.csv", [([key, "a.csv"], {}, [])]) == f"no {MASK} in a.csv"
    url = f"https://chat.example/hooks/17/{key}?wait=1"
    assert hide_secrets(f"404 for {url}", [([url], {}, [])]) == f"404 for {url}".replace(key, MASK)


def test_an_exception_keeps_its_name_unless_that_is_the_secret():
    call = ([], {"signature": "The Connection Team", "password": "CorrectHorse"}, [])
    assert hide_secrets("ConnectionError: refused", [call]) == "ConnectionError: refused"
    assert hide_secrets("CorrectHorse: refused", [call]) == f"{MASK}: refused"


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Token <9944b09199c62bcf>",
        "Proxy-Authorization: Basic <YW5uOmh1bnRlcjI=> was sent",
        "{'Authorization': '<Bearer abc>', 'Accept': '*/*'}",
        "password = '<hunter2>'",
        "PGPASSWORD=<hun;ter2> psql",
        "db_password: '<two words>' is wrong",
        'body {\\"apiKey\\": \\"<abc>\\"}',
        "Cookie: <sessionid=abc123def; theme=dark> sent",
        "postgres://app:<p@ss/w>@db.example/x",
        "redis://:<hunter2>@cache:6379/0",
        "GET /orders?token=<hunter2>&page=1",
        "['mysql', '--password', '<hunter2>', 'shop']",
        "mysql --password <hunter2> shop",
        "[('X-Api-Key', '<abc>')]",
        "X-Auth-Token: <swordfish>",
        "Authorization: <swordfish>",
        "postgres://app:<12/34>@db/x",
        "curl -u ann:<hunter2> https://example.com",
        "Incorrect API key provided: <abcd1234>",
        "token: '<abc>'",
        "password: <swordfish> was refused",
        "{'password': <['My long phrase']>}",
        "consumer_key=<abc> card_number=<4242424242424242> cache_key=abc",
        "bad token: <a8f3k2>",
        "{'credentials': <{'user': 'ann', 'word': ['x']}>, 'n': 1}",
        "sent Bearer <abc.def.123>",
        "got <eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln>.",
        "Invalid API Key provided: <sk_test_abcdefgh1234>",
        "-----BEGIN RSA PRIVATE KEY-----<\nMIIB\n>-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_recognised_by_its_form(text):
    masked = masking.text(re.sub("[<>]", "", text))
    assert masked == re.sub("<[^>]*>", MASK, text)
    assert masking.text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "InvalidPassword: too short",
        "TokenError: 3 are left",
        "bad token: expired",
        "the bearer is unknown",
        "KeyError: 'password'",
        "token_expired: please log in",
        "Unexpected token: '<'",
        "API key: missing",
        "invalid password: must be at least 8 characters",
        "could not refresh access_token: connection timed out",
        "argument --token: expected one argument",
        "--password is required",
        "authorization: denied by policy",
        "{'password': ['This field is required.'], 'email': ['Enter a valid email.']}",
        "missing ['password', 'email']",
        '{"total_tokens": 812, "token_type": "bearer", "password": null}',
        "max_tokens=4096 tokenizer=bert author=ann passed=3",
        "https://example.com:8443/users?email=ann@example.com",
    ],
)
def test_what_is_no_secret_is_left_alone(text):
    assert masking.text(text) == text


def test_a_document_loses_only_its_secrets():
    plain = {"total_tokens": 812, "tokens": {"in": 1}, "secretary": "ann", "has_password": True, "key": "a/b"}
    plain["keywords"] = ["cookie", "recipe"]
    assert masking.document(plain) == plain
    assert masking.document({"headers": [["Cookie", "a"]]}) == {"headers": [["Cookie", MASK]]}
    secret = {"token": 123456, "push_tokens": ["a"], "API-Key": "b", "auth": ["ann", "c"]}
    assert masking.document([secret]) == [dict.fromkeys(secret, MASK)]


def test_secret_positions_follow_the_parameters():
    def positions(function):
        return masking.secret_positions(inspect.signature(function))

    def complete(prompt, max_tokens: int, api_key: str, *, password): ...

    assert positions(complete) == [2]
    assert positions(lambda user, *rest: None) == []
    assert positions(lambda user, *passwords: None) == positions(lambda user, *args, **kwargs: None) == [~1]
    assert masking.positional(["ann", "x", 7], [1]) == ["ann", MASK, 7]
    assert masking.positional(["ann", 4821, 7, None], None) == [MASK, MASK, 7, None]


@pytest.mark.parametrize(
    "unit",
    ["\\", "a", "a-", "%25", "://a:", "token=", "token: a ", "token='", "cookie: a=", "token=[", "eyJ", "'/"],
)
def test_repetitive_text_does_not_stall_masking(unit):
    """Quadratic work on this much text would take minutes."""
    text = unit * (100_000 // len(unit))
    assert (
        masking.error_kind(hide_secrets(f"E: hunter2 {text}", [(["hunter2", text], {}, [0])]))[:4] == "E: #"
    )
