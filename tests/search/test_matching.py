"""What matches, where the two databases or the stored form could differ from what is promised."""

from base64 import urlsafe_b64decode
from datetime import timedelta
from uuid import UUID, uuid4

import pytest
from django.http import QueryDict
from django.utils import timezone

from jobs.api.filters import JobFilters
from jobs.models import Job, Lease, Tally
from jobs.models.text import search_text
from jobs.searching import parse_jobs, parse_work_items, text_finder
from jobs_lucene.conditions import conjuncts
from tests.search.rows import NOW, names, store, store_item

pytestmark = pytest.mark.django_db


def found(text):
    query = parse_jobs(text)
    ids = query.page().ids
    assert query.count() == len(ids)
    return sorted(names(ids))


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Москва", "МОСКВА"),
        ("ΟΔΥΣΣΕΥΣ", "οδυσσευς"),
        ("Straße", "STRASSE"),
        ("İstanbul", "istanbul"),
        ("ışık", "IŞIK"),
        ("Cafe\u0301", "CAFÉ"),
        ("Café", "caf?"),
    ],
)
def test_letter_case_never_matters(stored, typed):
    store({"job_name": "x", "label": stored, "tags": [stored], "error": stored, "query": {stored: stored}})
    for field in ("", "label:", "tags:", "error:", "query:", f"query.{stored.upper()}:"):
        assert found(field + typed) == ["x"]


def test_a_path_reaches_through_objects_and_lists():
    document = {
        "posts": [{"lang": "fr"}, {"lang": "de"}],
        "offset": -5,
        "live": True,
        "none": None,
        "empty": [],
    }
    store({"job_name": "x", "query": document}, {"job_name": "y", "query": {"lang": "fr"}})
    for term in ("posts.lang:de", "posts.lang:fr", "offset:-5", "live:true", "posts:*"):
        assert found(f"query.{term}") == ["x"]
    assert found("query.none:null AND query.empty:null") == ["x", "y"]
    assert found("query.posts:fr OR query.posts:?* OR query:posts.lang") == []


def test_a_term_with_no_field_searches_neither_names_nor_payloads():
    hidden = {"data_source": "secret", "error": "secret", "args": ["secret"], "result": "secret"}
    store({"job_name": "secret", "label": "other", **hidden})
    assert found("secret OR s*t OR query:secret OR tags:secret") == []


def test_a_job_with_no_name_goes_by_its_id():
    unnamed, named = store({}, {"job_name": "x"})
    assert parse_jobs(f"job_name:{unnamed} OR job_name:{named}").page().ids == [unnamed]
    assert parse_jobs(f"job_id:{named.hex} AND job_id:*{str(named)[10:]}").page().ids == [named]


def test_states_are_those_of_this_moment():
    now, minute = timezone.now(), timedelta(minutes=1)
    running, lapsed, *_ = store(
        {"job_name": "running", "stored_state": "ready"},
        {"job_name": "lapsed", "stored_state": "ready"},
        {"job_name": "due", "stored_state": "scheduled", "preferred_start_time": now - minute},
        {"job_name": "later", "stored_state": "scheduled", "preferred_start_time": now + minute},
    )
    live, expired = (
        Lease.objects.create(id=uuid4(), worker="w", claimed=now, expires=now + left).id
        for left in (minute, -minute)
    )
    item = store_item(running, stored_state="running", lease=live, claimed=now)
    store_item(lapsed, stored_state="running", lease=expired, claimed=now)
    for text in (
        "state:active",
        "started:*",
        "started:>-1h",
        "state:running AND handler:collect",
    ):
        assert found(text) == ["running"]
        assert parse_work_items(text).page().ids == [item]
    assert found("attempts:1") == ["running"]
    assert found("state:ready") == ["due", "lapsed"]
    assert found("state:delayed") == ["later"]
    assert found("NOT state:running") == found("state:pending") == ["due", "lapsed", "later"]


def test_a_work_item_has_its_own_window_or_else_its_jobs():
    [job] = store({"query_from": NOW})
    inherits, own = store_item(job), store_item(job, query_from=NOW + timedelta(days=1))
    assert parse_work_items("query_from:2025-03-19").page().ids == [inherits]
    assert parse_work_items("NOT query_from:2025-03-19").page().ids == [own]
    assert parse_jobs(f"work_item_id:{str(own)[:13]}*").page().ids == [job]


def test_a_negated_queue_takes_in_queues_that_appear_later():
    store({"job_name": "old", "queue": "mail"})
    query = parse_jobs("NOT queue:mail")
    store({"job_name": "new", "queue": "reports"})
    assert names(query.page().ids) == ["new"]


def test_a_plain_job_has_no_text_and_a_long_key_is_not_repeated():
    assert search_text({"label": None, "tags": [], "query": {}}) is None
    assert len(search_text({"query": {"k" * 100_000: dict.fromkeys(map(str, range(10_000)), 1)}})) < 300_000


def test_a_work_item_that_only_its_job_records_is_found():
    [job] = store({"single_item": True, "execution": 1, "schedule_time": NOW, "label": "tiger"})
    for text in ("", "tiger", "tiger OR error:x", "state:completed", f"work_item_id:*{job.hex[-8:]}"):
        for sort in ("updated", "created"):
            assert parse_work_items(text).page(sort, total=True)[:2] == ([job], 1)
    assert parse_jobs(f"work_item_id:{job}").page().ids == [job]


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (r"C:\new\table.csv", r'"C:\new\table.csv"'),
        (r"C:\new\table.csv", r'"C:\\new\\table.csv"'),
        (r"C:\new\table.csv", r"C:\new\t*.csv"),
        (r"\\server\share", r'"\\server\share"'),
        (r"C:\$Recycle.Bin", r'"C:\$Recycle.Bin"'),
        (r"\d+\.\d+", r'"\d+\.\d+"'),
        (r'say "hi" in C:\new', r'"say \"hi\" in C:\new"'),
        ("a.b*", r'"a\.b\*"'),
        ("tiger", r"ti\ger"),
        ("user's", '"user’s"'),
        ("user's", "user’s"),
        ("user’s", "“user’s”"),
        ('say "hi"', '"say “hi”"'),
        ("run --force", '"run —force"'),
        ("10-20", "10–20"),
        ("wait...", "wait…"),
        ("a b", '"a\xa0b\u200e"'),
        ("f(x): 1", '"f（x）： 1"'),
    ],
)
def test_text_is_found_as_it_is_pasted_or_typed_on_a_phone(stored, typed):
    columns = ("label", "error", "handler", "unique_key")
    store(
        {"job_name": "x", "tags": [stored], "query": [stored], **dict.fromkeys(columns, stored)},
        {"job_name": "y", **dict.fromkeys(columns, "C:newtable.csv")} if '"' in typed else {"job_name": "y"},
    )
    for field in (*columns, "tags", "query"):
        assert found(f"{field}:{typed}") == ["x"]
        assert found(f"NOT {field}:{typed}") == ["y"]
        assert found(parse_jobs(f"{field}:{typed}").reading) == ["x"]


def test_an_error_is_found_with_the_backslashes_that_python_and_json_add():
    errors = [str(FileNotFoundError(2, "No such file", r"C:\new\a.csv")), r'bad body "{\"a\": 1}"']
    store(*({"job_name": str(number), "error": error} for number, error in enumerate(errors)))
    assert found(r'''error:"file: 'C:\\new\\a.csv'"''') == ["0"]
    assert found(r'error:"{\"a\": 1}"') == ["1"]


def test_invisible_characters_alone_do_not_match_everything():
    store({"job_name": "x", "error": "boom", "label": "a"})
    assert found('error:"\u200e" OR "\xad" OR label:*\u200e') == []


def test_keys_are_matched_whole_with_their_letter_case():
    workflow = uuid4()
    keys = ("concurrency_key", "unique_key", "rq_job_id")
    store(
        {"job_name": "x", "workflow_id": workflow, **dict.fromkeys(keys, "User:7")},
        {"job_name": "y", **dict.fromkeys(keys, "user:70")},
        {"job_name": "z"},
    )
    for key in keys:
        assert found(f"{key}:User:7") == found(f"{key}:U*") == ["x"]
        assert found(f"{key}:user:7") == []
        assert found(f"{key}:?ser:7*") == ["x", "y"]
        assert found(f"{key}:null") == ["z"]
    assert found(f"workflow_id:{workflow}") == found("workflow_id:*") == ["x"]


def test_a_duration_runs_from_the_start_to_the_end():
    lengths = {"quick": 0.02, "second": 1.001, "slow": 90}
    store(
        *(
            {"job_name": name, "stored_started": NOW, "finished": NOW + timedelta(seconds=seconds)}
            for name, seconds in lengths.items()
        ),
        {"job_name": "never ran", "finished": NOW},
    )
    assert found("duration:>=1001ms") == found("duration:>1s") == ["second", "slow"]
    assert found("duration:[1.5mi TO 1h]") == ["slow"]
    assert found("duration:<0.1s") == ["quick"]
    assert found("duration:null") == ["never ran"]
    assert names(parse_jobs("").page("duration").ids) == ["slow", "second", "quick", "never ran"]


def test_a_cursor_carries_no_secret_of_a_query_document():
    store(*[{"query": {"api_key": "***"}}] * 2)
    Job.objects.update(query={"api_key": "hunter2"})
    assert b"hunter2" not in urlsafe_b64decode(parse_jobs("").page("query", size=1).next)


def test_an_error_is_searched_only_as_a_viewer_may_read_it():
    [job] = store({"job_name": "x", "error": "rejected ***"})
    Job.objects.update(error="rejected hunter2", masked_error="rejected ***")
    store_item(job, error="rejected hunter2", masked_error="rejected ***")
    assert found("error:rejected") == ["x"]
    assert found("error:hunter2") == parse_work_items("error:hunter2").page().ids == []


@pytest.mark.parametrize("drift", [None, 5, -5])
def test_counts_that_have_drifted_change_no_answer(drift):
    store({"job_name": "x", "queue": "Mail", "handler": "send", "stored_state": "failed"}, {"job_name": "y"})
    Tally.objects.update(count=drift) if drift else Tally.objects.all().delete()
    for text in ("queue:mail", "handler:s*", "state:failed", "NOT handler:collect"):
        assert found(text) == ["x"]
        assert parse_jobs(text).facets().total == 1
    assert names(parse_jobs("").narrow("Mail", ["failed"]).page("created").ids) == ["x"]
    assert names(parse_jobs("").page("handler").ids) == ["x", "y"]
    assert parse_jobs("").page(size=1, total=True).total == 2


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ("queue=MAIL&state=failed,waiting", "state:(failed OR waiting) AND queue:mail"),
        ("label=a* OR b", 'label:"a* OR b"'),
        ("label=C:\\new&tag=null", r'label:"C:\new" AND tags:"null"'),
        ("q=cat dog&unique_key=A", "(cat OR dog) AND unique_key:A"),
        ("created_after=2025-03-01T00:00Z", "created:>=2025-03-01"),
        ("updated_before=2025-03-01T00:00Z", "updated:[* TO 2025-03-01}"),
    ],
)
def test_a_list_filter_makes_the_same_condition_as_a_term(parameters, text):
    store({"queue": "mail"}, {"queue": "MAIL"})
    query = JobFilters.checked(QueryDict(parameters)).query(parse_jobs)
    asked, written = conjuncts(query.condition), conjuncts(parse_jobs(text).condition)
    assert len(asked) == len(written) and all(part in written for part in asked)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("queue:mailres", "queue:mailers"),
        ("handler:send_receipt AND state:failed", "handler:shop.tasks.send_receipt AND state:failed"),
        ('handler:"shop.tasks.send_reciept"', "handler:shop.tasks.send_receipt"),
        (
            "queue:(mailers OR bulk_mail) -handler:receipt",
            'queue:(mailers OR "Bulk Mail") -handler:shop.tasks.send_receipt',
        ),
        ("queue:MAILERS", None),
        ("queue:zzz OR queue:x* OR queue:null", None),
        ("mailres", None),
    ],
)
def test_a_mistyped_name_comes_with_the_nearest(typed, meant):
    store({"queue": "mailers", "handler": "shop.tasks.send_receipt"}, {"queue": "Bulk Mail"})
    assert parse_jobs(typed).did_you_mean() == meant


def test_a_rare_pair_of_letters_is_found_whatever_follows_it(monkeypatch):
    monkeypatch.setattr(text_finder, "SAMPLE", 1)
    labels = [f"xqq{after}" for after in ["", "é", "я", "\n", *map(chr, range(0x20, 0x80))]]
    store(
        *({"job_name": "x", "label": label} for label in labels), {"id": UUID(int=2**128 - 1), "label": "q q"}
    )
    assert names(parse_jobs("qq").page(size=200).ids) == ["x"] * len(labels)
