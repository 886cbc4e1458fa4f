"""How queries are read, refused and edited."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs import searching
from jobs.searching import BadQuery, parse_jobs, refine
from tests.search.rows import NOW, names, store


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("cat OR dog AND fish", "(cat OR dog) AND fish"),
        ("a AND b c", "a AND (b OR c)"),
        ("a b -c", "(a OR b) AND NOT c"),
        ("a OR NOT b", "a OR NOT b"),
        ("-a -b", "NOT a AND NOT b"),
        ("+a b -c", "a AND NOT c"),
        ("a&&b||c", "a AND (b OR c)"),
        ("NOT(a OR b)", "NOT (a OR b)"),
        ("Label : !null", "NOT label:null"),
        ("tags:(a -b)", "tags:a AND NOT tags:b"),
        ("priority:(-5 OR >3)", "priority:-5 OR priority:>3"),
        ("label:(a:b OR state:failed)", "label:a:b OR state:failed"),
        ("https://example.com/a?b=1&c=2", "https://example.com/a?b=1&c=2"),
        ("label:/var/log/app R&D 09:30", "label:/var/log/app OR R&D OR 09:30"),
        ("\ufeffcat\u00a0AND\r\ndog", "cat AND dog"),
        (">-1h", "created:{2025-03-19T14:30:00Z TO *]"),
        ("updated:TODAY", "updated:[2025-03-19T00:00:00Z TO 2025-03-19T23:59:59Z]"),
        ("created:2025-03-01+02:00", "created:[2025-02-28T22:00:00Z TO 2025-03-01T21:59:59Z]"),
        ('created:"2025-03-01 10:05"', "created:[2025-03-01T10:05:00Z TO 2025-03-01T10:05:59Z]"),
        ("[2025-03-01 10:00 +02:00 TO *]", "created:[2025-03-01T08:00:00Z TO *]"),
        ("created:<=2025-03-01T10:00+01h", "created:[* TO 2025-03-01T11:00:00Z]"),
        (
            "[-3m TO +1m]",
            "created:[2024-12-19T15:30:00Z (3 months back) TO 2025-04-19T15:30:00Z (1 month ahead)]",
        ),
        ("[now-15mi TO now]", "created:[2025-03-19T15:15:00Z TO 2025-03-19T15:30:00Z]"),
        (">=now-2M", "created:[2025-01-19T15:30:00Z (2 months back) TO *]"),
        ("[–1h TO now]", "created:[2025-03-19T14:30:00Z TO 2025-03-19T15:30:00Z]"),
        ("[eom-1m+1m noon TO eom+1m noon]", "created:[2025-03-31T12:00:00Z TO 2025-04-30T12:00:00Z]"),
    ],
)
def test_a_query_says_how_it_was_read(text, reading):
    assert parse_jobs(text, NOW).reading == reading


@pytest.mark.parametrize(
    ("text", "token", "advice"),
    [
        ("cat AND lable:x", "lable", "Did you mean label?"),
        ("label.x:y", "label.x", "Did you mean label?"),
        ("_exists_:label", "_exists_:label", "field:*"),
        ("label: state:failed", "label:", "Add one"),
        ("label: AND x", "label:", "Add one"),
        ("label:-x", "-x", "NOT label:value"),
        ("label:[a TO b]", "[a TO b]", "wildcard"),
        ("label:>a", ">a", "wildcard"),
        ("state!=failed", "state!=failed", "NOT state:failed"),
        ("attempts >= 3", "attempts", "attempts:>=3"),
        ("state:=failed", "=failed", "field:value"),
        ("a & b", "&", "AND or &&"),
        ("a | b", "|", "OR or ||"),
        ("a - b", "-", "quotes"),
        ("+a OR b", "+", "Remove the +"),
        ("a OR +b", "+", "Remove the +"),
        ("not a", "not", "NOT"),
        ("a TO b", "TO", "[a TO b]"),
        ("OR a", "OR", "Add one"),
        ("a AND OR b", "AND", "Add one"),
        ("()", ")", "Add one"),
        ("a)", ")", "Remove it"),
        ('"a b"~2', "~", "Remove the ~"),
        ("(a)^2", "^", "Remove the ^"),
        ('"tiger"*', "*", "space"),
        ("error:f(x)", "(", "quotes"),
        ("/[a-z]+ b/", "/[a-z]+ b/", "wildcards"),
        ("a\\", "\\", "space"),
        ('""', '""', "Put text"),
        ("*:cat", "*:cat", "field:value"),
        ("+a attempts:many", "many", "digits"),
        ("attempts:1.5", "1.5", "digits"),
        ("attempts:99999999999999999999", "99999999999999999999", "digits"),
        ("attempts:[1 TO", "[", "[a TO b]"),
        ("created:[now TO -1d]", "[now TO -1d]", "[-1d TO now]"),
        ("created:+2h", "+2h", "[now TO +2h]"),
        ("created:[1h TO now]", "[1h TO now]", "-1h"),
        ("created:>tomorrow noon", ">tomorrow", '"tomorrow noon"'),
        ("created:2025-03-01 10:00", "2025-03-01", '"2025-03-01 10:00"'),
        ('created:>"today at 25:00"', '>"today at 25:00"', "real day and time"),
        ("duration:>5m", ">5m", "ms, s, mi"),
        ("duration:5s", "5s", ">=5s"),
        (
            "created:[now-15m TO now]",
            "[now-15m TO now]",
            "now-15mi for minutes, or -15m without now for months",
        ),
        ("created:>NOW-1h+30m", ">NOW-1h+30m", "now+30mi"),
        ("created:now-5m", "now-5m", "now-5mi"),
        ("created:2025-03-01T10:00 JST", "2025-03-01T10:00", '"2025-03-01T10:00 JST"'),
        ('error:"C:\\new\\"', '"', "leave that backslash out"),
        ("cat –queue:mail", "–queue:mail", "Write -"),
        ("state：failed", "state：failed", "Write :"),
        ("（cat OR dog）", "（cat", "Write ("),
        ("label:«tiger cub»", "«tiger", "double quotes"),
        ("label:tig＊", "tig＊", "Write *"),
    ],
)
def test_a_refusal_names_the_token_and_what_to_write(text, token, advice):
    with pytest.raises(BadQuery) as refusal:
        parse_jobs(text, NOW)
    error = refusal.value
    assert (error.token, error.position) == (token, text.index(token))
    assert advice in error.advice
    assert f"at position {error.position + 1}" in str(error)
    assert error.excerpt == f"{text}\n{' ' * error.position}{'^' * len(token)}"


@pytest.mark.parametrize("text", ["a\x00", "\ud800", "\x1b[2J~", "x" * 60_000 + "~"], ids=len)
def test_a_refusal_is_short_and_printable(text):
    with pytest.raises(BadQuery) as refusal:
        parse_jobs(text)
    assert str(refusal.value).isprintable() and len(str(refusal.value)) < 300


@pytest.mark.parametrize(
    ("text", "all_anded"),
    [
        ("state:failed label:x", "state:failed AND label:x"),
        ("a OR b c -d", "(a OR b) AND c AND NOT d"),
        ("x AND (a created:[-1h TO now])", "x AND a AND created:[-1h TO now]"),
        ("+a b", "a AND b"),
        ("a OR b", None),
        ("a -b", None),
        ("+a +b", None),
    ],
)
def test_a_space_read_as_or_comes_with_the_query_that_asks_for_all(text, all_anded):
    assert parse_jobs(text).all_anded == all_anded


@pytest.mark.parametrize("text", ["", " \n", "a b", "a AND (b c)", "a OR b AND c", "+a b", "tags:(a b)"])
def test_an_action_refuses_a_query_that_may_match_more_than_was_meant(text):
    with pytest.raises(BadQuery):
        parse_jobs(text).require_unambiguous()


@pytest.mark.parametrize("text", ["*", "a AND b", "a OR b", "(a OR b) AND c", "a -b", "+a +b", '"a b"'])
def test_an_action_takes_a_query_that_is_clear(text):
    assert parse_jobs(text).require_unambiguous() is None


@pytest.mark.parametrize(
    ("text", "refined"),
    [
        ("", 'label:"x"'),
        ("*", 'label:"x"'),
        ("created:[-1h TO now]", 'created:[-1h TO now] AND label:"x"'),
        ("a b", '(a OR b) AND label:"x"'),
        ("a OR b AND c", '(a OR b) AND c AND label:"x"'),
        ('a AND label:"x"', 'a AND label:"x"'),
        ('a OR label:"x"', '(a OR label:"x") AND label:"x"'),
    ],
)
def test_refining_keeps_the_meaning_of_what_was_there(text, refined):
    assert refine(text, "label", "x") == refined
    parse_jobs(refined).require_unambiguous()


def test_refining_by_any_text_finds_exactly_the_jobs_that_have_it(db):
    values = ["null", "*", "a OR b", 'say "hi"', "“curly”", "back\\", "50%", "a\nb", "-x", "/a/", "(", "AND"]
    store(
        *({"job_name": value, "label": value, "tags": [value], "error_kind": value} for value in values), {}
    )
    for value in values:
        for field in ("label", "tags", "error_kind"):
            assert names(parse_jobs(refine("", field, value)).page().ids) == [value]
    assert names(parse_jobs(refine("", "label", None)).page().ids) == [None]


PIECES = [
    *"""( ) [ ] { } " “ ” \\ : * ? + - ! ~ ^ — ’ ： ＊ / < > = & | ' , . AND OR NOT TO && || null
    cat é İ 5 -5 -1h now
    eom at 09:30 2025-02-28 T10:00 +01:00 Z 9999-12-31 0001-01-01 +9999y today label: created: priority:
    state: tags: query.a: job_id: queue: failed""".split(),  # noqa: SIM905
    *[" "] * 25,
]


def test_any_text_is_either_answered_or_refused(db):
    chance = random.Random(0)
    answered = 0
    for _ in range(3000):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 7)))
        try:
            query = parse_jobs(text, NOW)
        except BadQuery as error:
            assert text[error.position :].startswith(error.token), text
        else:
            answered += 1
            assert parse_jobs(refine(text, "label", "x"), NOW).reading.endswith('label:"x"'), text
            assert parse_jobs(query.all_anded or "", NOW).all_anded is None, text
            if answered % 5 == 0:
                assert query.page().ids == []
    assert answered > 300


def test_any_date_is_either_resolved_or_refused():
    steps = "now noon eod fom eom sow eow today tomorrow -1m +13m +8000y -2024y +1d -5mi +999999999999s x"
    starts = ["", "2024-02-29", "9999-12-31", "0001-01-01T00:00+23:59", "2025-03-01T23:59:60", "2025-13-01"]
    chance = random.Random(0)
    outcomes = set()
    for _ in range(2000):
        parts = [
            chance.choice(starts),
            *chance.choices([*steps.split(), 'at "09:30"'], k=chance.randint(0, 4)),
        ]
        try:
            reading = parse_jobs(f"[{chance.choice([' ', '']).join(parts)} TO *]", NOW).reading
        except BadQuery:
            outcomes.add("refused")
        else:
            outcomes.add("resolved")
            assert parse_jobs(reading, NOW).reading == reading
    assert outcomes == {"resolved", "refused"}


def test_threads_do_not_see_each_others_queries():
    texts = [" AND ".join(f"(w{thread}x{term} OR NOT y{term})" for term in range(30)) for thread in range(48)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert [query.reading for query in pool.map(searching.parse_jobs, texts)] == texts
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.once
def test_loading_the_parser_prints_nothing():
    loaded = subprocess.run(
        [sys.executable, "-c", "import jobs_lucene.parsing"], capture_output=True, text=True
    )
    assert (loaded.returncode, loaded.stdout, loaded.stderr) == (0, "", "")
