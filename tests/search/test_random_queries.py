"""Random queries over random jobs give what a plain evaluator in memory gives, in any order and page."""

import random
import re
from datetime import timedelta
from itertools import chain, product
from uuid import UUID

import pytest
from django.db import transaction

from jobs import searching
from jobs.searching import finder, sort_parts, sorting, text_finder
from jobs.searching.fields import JOBS
from jobs.searching.order import Order
from tests.search.rows import NOW, store, store_item

LETTERS = "abAB éÉяЯ%_*\\.\n"
STATES = ["succeeded", "succeeded", "failed", "cancelled", "ready", "notReady"]


def text(chance, longest=4):
    return "".join(chance.choices(LETTERS, [6] * 4 + [1] * (len(LETTERS) - 4), k=chance.randint(1, longest)))


def maybe(chance, value):
    return value if chance.random() < 0.6 else None


def random_job(chance):
    document = {"k": [text(chance), text(chance)], "n": {"k": text(chance)}, "a" + text(chance): 7}
    return {
        "id": UUID(int=chance.getrandbits(128)),
        "stored_state": chance.choice(STATES),
        "queue": chance.choice(["a", "ab", "b"]),
        "handler": chance.choice(["a.B", "ab", "Ba"]),
        "job_name": maybe(chance, text(chance)),
        "label": maybe(chance, text(chance)),
        "data_source": maybe(chance, text(chance)),
        "tags": maybe(chance, [text(chance) for _ in range(chance.randint(0, 2))]),
        "query": maybe(chance, document),
        "error": maybe(chance, text(chance, 8)),
        "max_documents": maybe(chance, chance.randint(0, 5)),
        "stored_attempts": chance.randint(0, 5),
        "priority": chance.randint(-2, 3),
        "created": NOW - timedelta(hours=chance.randint(0, 5)),
        "updated": NOW - timedelta(hours=chance.randint(0, 5)),
        "finished": maybe(chance, NOW - timedelta(hours=chance.randint(0, 5))),
        "stored_started": maybe(chance, NOW - timedelta(hours=chance.randint(0, 5), microseconds=50_500)),
        "preferred_start_time": NOW - timedelta(hours=chance.randint(0, 2)),
        "document_count": chance.randint(0, 3),
        **{name: maybe(chance, text(chance)) for name in ("concurrency_key", "rq_job_id", "error_kind")},
        "workflow_id": maybe(chance, UUID(int=chance.randint(1, 9))),
    }


def in_document(job):
    document = job["query"]
    return [*document, "k", *document["k"], document["n"]["k"], "7"] if document else []


# For each field: a job's values, and whether a term may be anywhere inside one.
TEXTS = {
    "": (lambda job: [job["label"], *(job["tags"] or []), *in_document(job)], True),
    "label:": (lambda job: [job["label"]], False),
    "job_name:": (lambda job: [job["job_name"] or str(job["id"])], False),
    "job_id:": (lambda job: [str(job["id"])], False),
    "data_source:": (lambda job: [job["data_source"]], False),
    "queue:": (lambda job: [job["queue"]], False),
    "handler:": (lambda job: [job["handler"]], False),
    "error:": (lambda job: [job["error"]], True),
    "tags:": (lambda job: job["tags"] or [], True),
    "query:": (in_document, True),
    "query.k:": (lambda job: job["query"]["k"] if job["query"] else [], False),
    "query.n.k:": (lambda job: [job["query"]["n"]["k"]] if job["query"] else [], False),
}
RANGES = {
    "max_documents": "max_documents",
    "attempts": "stored_attempts",
    "priority": "priority",
    "created": "created",
    "updated": "updated",
    "finished": "finished",
    "preferred_start_time": "preferred_start_time",
}


def text_term(chance):
    field = chance.choice(list(TEXTS))
    values, anywhere = TEXTS[field]
    if field and chance.random() < 0.15:
        word = chance.choice(["*", "null"])
        return field + word, lambda job: any(values(job)) == (word == "*")
    letters = text(chance, 2)
    if chance.random() < 0.3:
        source, regex = searching.quote(letters), re.escape(letters)
        anywhere = anywhere and field != "tags:"
    else:
        pieces = [(letter if letter.isalpha() else "\\" + letter, re.escape(letter)) for letter in letters]
        for _ in range(chance.randint(0, 2)):
            pieces.insert(
                chance.randint(0, len(pieces)), chance.choice([("*", ".*"), ("*", ".*"), ("?", ".")])
            )
        source, regex = map("".join, zip(*pieces, strict=True))
    matches = re.search if anywhere else re.fullmatch
    return field + source, lambda job: any(v and matches(regex, v, re.I | re.S) for v in values(job))


def range_term(chance):
    field = chance.choice(list(RANGES))
    low, high = sorted(chance.choices(range(-5, 1) if field.endswith(("ed", "time")) else range(-1, 6), k=2))
    opening, closing = chance.choice("[{"), chance.choice("]}")
    source = f"{field}:{opening}{low} TO {high}{closing}"
    if field.endswith(("ed", "time")):
        source = f"{field}:{opening}{low:+}h TO {high:+}h{closing}"
        low, high = NOW + timedelta(hours=low), NOW + timedelta(hours=high)

    def test(job):
        value = job[RANGES[field]]
        ends = [low] * (opening == "{") + [high] * (closing == "}")
        return value is not None and low <= value <= high and value not in ends

    return source, test


def state_term(chance):
    state = chance.choice([*STATES, "waiting", "running"])
    meant = ["ready", "notReady"] if state == "waiting" else [state]
    return f"state:{state}", lambda job: job["stored_state"] in meant


def operand(chance, depth):
    if depth and chance.random() < 0.3:
        source, test = expression(chance, depth - 1)
        return f"({source})", test
    return chance.choice([text_term, text_term, text_term, range_term, state_term])(chance)


def stretch(chance, depth):
    """What stands between two ANDs."""
    sources, plain, required, excluded = [], [], [], []
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        source, test = operand(chance, depth)
        role = chance.choice(["plain", "plain", "plain", "or", "or not", "required", "excluded"])
        if role in ("or", "or not"):
            other_source, other = operand(chance, depth)
            source += chance.choice([" OR ", " || "]) + "NOT " * (role == "or not") + other_source
            plain += [test, other if role == "or" else lambda job, other=other: not other(job)]
        else:
            source = {"plain": "", "required": "+", "excluded": chance.choice(["-", "!", "NOT "])}[
                role
            ] + source
            {"plain": plain, "required": required, "excluded": excluded}[role].append(test)
        sources.append(source)

    def matches(job):
        wanted = all(test(job) for test in required) if required or not plain else any(t(job) for t in plain)
        return wanted and not any(test(job) for test in excluded)

    return " ".join(sources), matches


def expression(chance, depth=2):
    sources, tests = zip(*(stretch(chance, depth) for _ in range(chance.choice([1, 1, 2]))), strict=True)
    return chance.choice([" AND ", " && "]).join(sources), lambda job: all(test(job) for test in tests)


def in_order(jobs, key, descending):
    present = sorted((job for job in jobs if key(job) is not None), key=lambda job: (key(job), job["id"]))
    unset = sorted((job for job in jobs if key(job) is None), key=lambda job: job["id"])
    step = -1 if descending else 1
    return [job["id"] for job in present[::step] + unset[::step]]


def folded(value):
    return value and value.lower().replace("\n", "\u240a")


SORTS = {name: lambda job, column=column: job[column] for name, column in RANGES.items()} | {
    "job_id": lambda job: job["id"],
    "label": lambda job: folded(job["label"]),
    "job_name": lambda job: folded(job["job_name"]) or str(job["id"]),
    "error": lambda job: folded(job["error"]),
    "handler": lambda job: job["handler"].lower(),
    "queue": lambda job: job["queue"],
    "data_source": lambda job: folded(job["data_source"]),
    "workflow_id": lambda job: job["workflow_id"],
    "duration": lambda job: (
        job["finished"] and job["stored_started"] and job["finished"] - job["stored_started"]
    ),
}


@pytest.fixture(scope="module")
def jobs(django_db_setup, django_db_blocker):
    chance = random.Random(1)
    rows = [random_job(chance) for _ in range(120)]
    with django_db_blocker.unblock(), transaction.atomic():
        store(*rows)
        for job in rows:
            own = ("id", "queue", "handler", "created", "updated", "finished", "error")
            copied = {name: job[name] for name in own} | {
                "attempts": job["stored_attempts"],
                "due": job["preferred_start_time"],
            }
            store_item(
                job["id"], stored_state=job["stored_state"].replace("succeeded", "completed"), **copied
            )
        yield rows
        transaction.set_rollback(True)


@pytest.fixture
def small_budgets(monkeypatch):
    """So that a few rows exhaust each way of finding a page, and bring the next into play."""
    for name, value in {"SAMPLE": 6, "MODEST": 20, "LARGE": 10, "CHEAPER_WITHOUT_TEXT": 1}.items():
        monkeypatch.setattr(finder, name, value)
    for name, value in {"SAMPLE": 8, "WALK": 100, "RARE": 4}.items():
        monkeypatch.setattr(text_finder, name, value)
    monkeypatch.setattr(sorting, "MOST_PARTS", 4)
    monkeypatch.setattr(sort_parts, "NEARBY_PER_NEEDED", 2)


@pytest.mark.parametrize("parse", [searching.parse_jobs, searching.parse_work_items])
@pytest.mark.parametrize("seed", range(3))
def test_the_database_agrees_with_a_plain_evaluator(db, jobs, small_budgets, parse, seed):
    chance = random.Random(seed)
    for _ in range(50):
        source, test = expression(chance, depth=chance.choice([0, 0, 1, 2]))
        sort, descending = chance.choice([*SORTS, *["updated", "created"] * 8]), chance.random() < 0.5
        if sort == "error" and parse is searching.parse_work_items:
            continue  # Only their ASCII letters are lowered.
        offset, size = chance.choice([0, 0, 3]), chance.choice([1, 2, 5, 200])
        expected = in_order([job for job in jobs if test(job)], SORTS[sort], descending)
        page = parse(source, NOW).page(sort, descending, size, offset, total=True)
        assert (page.ids, page.total) == (expected[offset : offset + size], len(expected)), source
        assert bool(page.next) == (len(expected) > offset + size), source


@pytest.mark.parametrize("sort", ["created", "updated"])
@pytest.mark.parametrize("queue", [None, "ab"])
@pytest.mark.parametrize("states", [["failed"], ["failed", "cancelled"], ["ready", "notReady"], ["running"]])
def test_a_list_of_a_queue_and_states_is_complete_and_counted(db, jobs, small_budgets, sort, queue, states):
    matches = [job for job in jobs if queue in (None, job["queue"]) and job["stored_state"] in states]
    page = (
        searching.parse_jobs("")
        .narrow(queue=queue)
        .narrow(states=states)
        .page(sort, size=6, offset=1, total=True)
    )
    assert (page.ids, page.total) == (in_order(matches, SORTS[sort], True)[1:7], len(matches))


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("sort", SORTS)
def test_all_jobs_come_in_order_with_ties_by_id_and_unset_values_last(db, jobs, sort, descending):
    search, walked, cursor = searching.parse_jobs(""), [], None
    for _ in range(4):
        ids, _, cursor = search.page(sort, descending, size=30, cursor=cursor)
        walked += ids
    assert (walked, cursor) == (in_order(jobs, SORTS[sort], descending), None)


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("sort", searching.WORK_ITEM_SORTS)
def test_cursors_walk_every_match_once_in_any_order(db, jobs, sort, descending):
    for parse in [searching.parse_work_items, searching.parse_jobs][: 1 + (sort in searching.JOB_SORTS)]:
        search = parse("a OR state:failed")
        page = search.page(sort, descending, size=35)
        walked = list(page.ids)
        while page.next:
            page = search.page(sort, descending, size=35, cursor=page.next)
            walked += page.ids
        assert len(walked) > 70
        assert walked == search.page(sort, descending, size=1000).ids


@pytest.mark.parametrize("sort", sorted(set(searching.JOB_SORTS) - {"status"}))
def test_a_sort_taken_a_part_at_a_time_gives_what_sorting_every_match_gives(db, jobs, small_budgets, sort):
    for text, descending in product(["", "NOT queue:b", "a"], [True, False]):
        search, order = searching.parse_jobs(text), Order.of(JOBS, sort, descending)
        expected = [row.id for row in finder.Finder(JOBS, search.condition, order, size=1000).sort_all()]
        assert search.page(sort, descending, size=4, offset=3).ids == expected[3:7]
        walked, cursor = [], None
        while not walked or cursor:
            ids, _, cursor = search.page(sort, descending, size=min(45, 3 + 2 * len(walked)), cursor=cursor)
            walked += ids
        assert walked == expected


@pytest.mark.parametrize("text", ["", "a", "state:failed OR handler:ab", "label:nothing"])
def test_matching_ids_gives_each_match_once_oldest_first(db, jobs, small_budgets, text):
    search = searching.parse_jobs(text)
    chunks = list(search.matching_ids(size=25))
    assert all(0 < len(ids) <= 25 for ids in chunks)
    assert list(chain(*chunks)) == list(
        search.queryset().order_by("created", "id").values_list("id", flat=True)
    )


def test_matching_ids_ends_although_its_user_adds_matches(db, jobs):
    seen = []
    for ids in searching.parse_jobs("").matching_ids(size=50):
        seen += ids
        store(*[{"created": NOW + timedelta(seconds=1)}] * 50)
    assert len(seen) == len(jobs)
