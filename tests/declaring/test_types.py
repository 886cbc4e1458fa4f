"""Arguments and results travel as plain JSON and come back by their annotations."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import Group, User
from django.db import models
from django.utils import translation
from django.utils.functional import SimpleLazyObject
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Meta

from jobs import current, job
from jobs.declaring import conversion
from jobs.engine.enqueue import enqueue
from jobs.errors import InvalidInput
from jobs.models import Job
from jobs.testing import run_jobs

pytestmark = [pytest.mark.django_db, pytest.mark.once]
ID = UUID("0199a1c4-62c8-7d11-8c1a-6e61498e74b1")
DAY = date(2030, 1, 2)
OrderId = NewType("OrderId", UUID)
T = TypeVar("T")


class Colour(enum.Enum):
    RED = 1


class Status(models.TextChoices):
    DRAFT = "d"


@dataclass
class Line:
    price: Decimal
    due: date | datetime | None = None
    parts: "list[Line]" = field(default_factory=list)
    note: str = None
    total: Decimal = field(init=False)

    def __post_init__(self):
        self.total = self.price


@dataclass
class Page(Generic[T]):
    first: T
    rest: list[T]


@dataclass
class Ping: ...


class Point(NamedTuple):
    x: int
    at: date


class Report(TypedDict):
    total: Decimal
    note: "NotRequired[str]"


def echo(annotation, received):
    def function(value):
        received.append(value)
        return value

    function.__annotations__ = {"value": annotation, "return": annotation}
    return job(name="echo")(function)


def stored(made):
    return Job.objects.get(id=made.id)


@pytest.mark.parametrize(
    ("annotation", "value", "as_json"),
    [
        (UUID, ID, str(ID)),
        (OrderId, ID, str(ID)),
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, UTC), "2030-01-02T03:04:05.000006Z"),
        (datetime, datetime(2030, 1, 2), "2030-01-02T00:00:00"),
        (date, DAY, "2030-01-02"),
        (time, time(3, 4), "03:04:00"),
        (timedelta, timedelta(days=1, seconds=1), "P1DT1S"),
        (Decimal, Decimal("1.10"), "1.10"),
        (Colour, Colour.RED, 1),
        (Status, Status.DRAFT, "d"),
        ("list[UUID]", [ID], [str(ID)]),
        (Sequence[date | None], [DAY, None], ["2030-01-02", None]),
        (list[int | Decimal], [1, Decimal(1)], [1, "1"]),
        (str | UUID, ID, str(ID)),
        (str | UUID, str(ID), str(ID)),
        (dict[int, Decimal], {7: Decimal(1)}, {"7": "1"}),
        (dict[int, str], {7: "a"}, {"7": "a"}),
        (dict[UUID, bool], {ID: True}, {str(ID): True}),
        (set[int], {1}, [1]),
        (tuple[int, date], (1, DAY), [1, "2030-01-02"]),
        (Page[UUID], Page(ID, [ID]), {"first": str(ID), "rest": [str(ID)]}),
        (Ping, Ping(), {}),
        (Report, {"total": Decimal(2)}, {"total": "2"}),
        (
            Line | Point,
            Line(Decimal(1), DAY),
            {"price": "1", "due": "2030-01-02", "parts": [], "note": None, "total": "1"},
        ),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_value_is_stored_as_json_and_comes_back(annotation, value, as_json):
    received = []
    made = echo(annotation, received).enqueue(value)
    run_jobs(raise_errors=True)
    assert repr(received) == repr([value])
    assert (stored(made).args, stored(made).json_result) == ([as_json], as_json)
    if annotation != str | UUID:  # A result is converted by its annotation alone.
        assert repr(stored(made).result) == repr(value)


def test_a_time_in_the_hour_that_repeats_keeps_its_instant():
    received, second = [], datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    echo(datetime, received).enqueue(value=second)
    run_jobs(raise_errors=True)
    assert received == [datetime(2030, 10, 27, 1, 30, tzinfo=UTC)]


def test_a_lazy_string_is_translated_at_enqueue():
    received = []
    with translation.override("de"):
        echo(Any, received).enqueue({"subject": (translation.gettext_lazy("Yes"),)})
    run_jobs(raise_errors=True)
    assert received == [{"subject": ["Ja"]}]


@pytest.mark.parametrize(
    ("annotation", "value", "advice"),
    [
        (Any, ID, "`value: UUID`"),
        (str, ID, "`value: UUID`"),
        (dict, {"prices": [Decimal(1)]}, r"`value: dict\[str, list\[Decimal\]\]`"),
        (date, datetime(2030, 1, 2), "`value: datetime`"),
        (float, Decimal(1), "`value: Decimal`"),
        (int, Colour.RED, "`value: Colour`"),
        (list[str | UUID], [ID, str(ID)], "would not come back"),
        (Line, Line(1.5), "annotations of its fields"),
        ("OnlyForTypeCheckers", DAY, "`value: date`, with that type imported"),
    ],
)
def test_a_value_that_would_come_back_as_another_type_is_refused(annotation, value, advice):
    with pytest.raises(InvalidInput, match=advice):
        echo(annotation, []).enqueue(value)
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, "5"),
        (str, None),
        (datetime, "2030-01-02T00:00:00Z"),
        (datetime, "tomorrow"),
        (UUID, str(ID)),
        (Decimal, 1.5),
        (User, 5),
        (Line, {"price": "1"}),
        (tuple[int, int], [1, 2]),
        (dict[int, str], {"1": "a"}),
        ("Undefined", [1]),
        ("not even ( Python", 1),
        (42, 1),
        ([int], [1]),
    ],
    ids=str,
)
def test_json_arrives_as_it_was_passed_whatever_the_annotation_says(annotation, value):
    received = []
    made = echo(annotation, received).enqueue(value)
    run_jobs(raise_errors=True)
    assert repr(received) == repr([value])
    assert (stored(made).metadata, stored(made).json_result) == (None, value)
    assert stored(made).result is not None or value is None


def test_a_result_never_fails_for_want_of_an_annotation():
    made = job(name="total")(lambda: {"sum": Decimal("9.90"), 3: DAY}).enqueue()
    run_jobs(raise_errors=True)
    assert stored(made).result == {"sum": "9.90", "3": "2030-01-02"}


def test_each_of_many_jobs_and_each_child_gets_what_it_was_given():
    received = []

    @job
    def crawl(day: date, *more: UUID, **named: Decimal):
        received.append((day, more, named))
        if day == "root":
            current().spawn(DAY, ID, price=Decimal(1))
            current().spawn("2030-01-02")

    made = crawl.enqueue_many([(DAY,), ("2030-01-02",), (DAY, ID), ("root", ID)])
    assert [stored(each).args[0] for each in made] == [*["2030-01-02"] * 3, "root"]
    run_jobs(raise_errors=True)
    assert received[:3] == [(DAY, (), {}), ("2030-01-02", (), {}), (DAY, (ID,), {})]
    assert received[4:] == [(DAY, (ID,), {"price": Decimal(1)}), ("2030-01-02", (), {})]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_model_instance_is_read_afresh_and_a_deleted_one_fails_its_job_alone(is_async):
    def greet(user: User, groups: list[Group] | None = None):
        return [user.username, *(group.name for group in groups or ())]

    async def agreet(user: User, groups: list[Group] | None = None):
        return greet(user, groups)

    handler = job(agreet if is_async else greet)
    ann, bob, staff = User.objects.create(username="a"), User.objects.create(), Group.objects.create(name="g")
    gone, fine = handler.enqueue(bob), handler.enqueue(SimpleLazyObject(lambda: ann), groups=[staff])
    assert (stored(fine).args, stored(fine).kwargs) == ([ann.pk], {"groups": [staff.pk]})
    User.objects.filter(pk=ann.pk).update(username="ann")
    User.objects.filter(pk=bob.pk).delete()
    assert run_jobs(delayed=True) == 2
    assert stored(fine).result == ["ann", "g"]
    assert stored(gone).error == (
        f"PermanentError: argument user: The auth.User with the key {bob.pk} no longer exists."
    )


def test_a_coroutine_reads_a_dependency_whose_result_is_an_instance():
    @job
    async def greet():
        return current().dependencies[0].result.username

    made = greet.using(after=echo(User, []).enqueue(User.objects.create(username="ann"))).enqueue()
    run_jobs(raise_errors=True)
    assert stored(made).result == "ann"


def test_an_instance_that_could_not_be_read_again_is_refused():
    group = Group.objects.create(name="g")
    with pytest.raises(InvalidInput, match="User that has not been saved"):
        echo(User, []).enqueue(User())
    with pytest.raises(InvalidInput, match="`value: Group`"):
        echo(User, []).enqueue(group)
    with pytest.raises(InvalidInput, match="`value: Group`"):
        echo(int, []).enqueue(group)
    group._state.db = "archive"
    with pytest.raises(InvalidInput, match="from the database 'archive'"):
        echo(Group, []).enqueue(group)


def test_a_value_that_no_longer_fits_the_code_fails_with_no_retry():
    made = echo(Colour, []).enqueue(Colour.RED)
    echo(Status, [])
    assert run_jobs(delayed=True) == 1
    assert "no longer fits its handler: argument value must be Status" in stored(made).error


@pytest.mark.parametrize(
    ("annotation", "data", "problem"),
    [
        (int, "5", "value must be int"),
        (int, True, "value must be int"),
        (Annotated[int, Meta(gt=0)], 0, ">= 1"),
        (Literal["a", "b"], "c", "'a' or 'b'"),
        (Colour, 7, r"one of \[1\]"),
        (UUID, "7", "value must be UUID"),
        (list[date], ["2030-01-02", "soon"], r"value\[1\] must be date"),
        (dict[str, int], [], "must be an object, not list"),
        (int | str, None, r"must be int \| str"),
        (Line, {"price": "1", "colour": 2}, "the field 'colour'"),
        (Line, {}, "price"),
        (Report, {}, "lacks the field 'total'"),
        (User, "ann", "the key of a User"),
    ],
    ids=str,
)
def test_json_from_outside_is_checked_against_the_annotations(annotation, data, problem):
    with pytest.raises(InvalidInput, match=f"echo: argument .*{problem}"):
        echo(annotation, []).spec_from_json([data], {})


def test_json_from_outside_is_converted():
    ann, received = User.objects.create(), []

    @job
    def book(user: User, on: date, ratio: float, other: "Undefined", note: str = None):  # noqa: F821, RUF013
        received.extend([user, on, ratio, other, note])

    enqueue([book.spec_from_json([ann.pk], {"on": "2030-01-02", "ratio": 1, "other": [], "note": None})])
    run_jobs(raise_errors=True)
    assert received == [ann, DAY, 1, [], None]


def test_a_handler_with_only_json_types_converts_nothing(monkeypatch):
    received = []
    handler = echo(dict[str, list[int | None]], received)
    for name in ("load", "dump"):
        monkeypatch.delattr(conversion, name)
    made = handler.enqueue({"a": [1]})
    run_jobs(raise_errors=True)
    assert received == [stored(made).result] == [{"a": [1]}]


LEAVES = [int, bool, UUID, date, datetime, timedelta, Colour]


def containers(inner):
    return st.one_of(
        inner.map(lambda t: list[t]), inner.map(lambda t: dict[UUID, t]), inner.map(lambda t: t | None)
    )


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_what_is_accepted_comes_back_equal_even_under_the_wrong_annotation(data):
    types = st.recursive(st.sampled_from(LEAVES), containers, max_leaves=3)
    actual = data.draw(types)
    annotation, value = data.draw(st.just(actual) | types), data.draw(st.from_type(actual))
    received = []
    try:
        echo(annotation, received).enqueue(value)
    except InvalidInput:
        assert annotation != actual
    else:
        run_jobs(raise_errors=True)
        assert repr(received) == repr([value]).replace(", fold=1", "")


class Login(NamedTuple):
    user: str
    password: str


@pytest.mark.parametrize("from_json", [False, True])
def test_a_named_tuple_is_stored_with_its_names_so_that_a_secret_in_it_is_masked(from_json):
    received = []

    @job(max_attempts=1)
    def sign_in(accounts: list[Login], at: Point):
        received.append((accounts, at))
        raise ValueError(f"rejected {accounts[0].password}")

    if from_json:
        [made] = enqueue([sign_in.spec_from_json([[["ann", "swordfish"]]], {"at": [1, "2030-01-02"]})])
    else:
        made = sign_in.enqueue([Login("ann", "swordfish")], at=Point(1, DAY))
    run_jobs()
    [([login], at)] = received
    assert (login.password, at.at) == ("swordfish", DAY)
    assert stored(made).args == [[{"user": "ann", "password": "swordfish"}]]
    assert stored(made).masked_error == "ValueError: rejected ••••••"
