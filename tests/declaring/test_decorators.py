"""A declaration runs the function that its author meant, or is refused."""

import copy
import functools
import pickle
from datetime import date
from unittest import mock

import pytest
from django.db import transaction
from redis import Redis
from rq import Callback, Queue, SimpleWorker
from rq.serializers import JSONSerializer

from jobs import job
from jobs.declaring.registry import registry
from jobs.errors import BadDeclaration, InvalidInput, JobsError

pytestmark = pytest.mark.once
CARELESS = """
def logged(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
"""


@pytest.mark.parametrize(
    "source",
    [
        CARELESS + "@job\n@logged\ndef refund(n): ...\n@job\n@logged\ndef charge(n): ...",
        CARELESS + "@job(name='x')\n@logged\ndef refund(n): ...\n@job(name='x')\n@logged\ndef charge(n): ...",
        "def make(n):\n    @job\n    def add(m): return n + m\n    return add\none, two = make(1), make(2)",
        "for n in (1, 2):\n    @job\n    def add(m, n=n): ...",
        "one, two = job(lambda: 1), job(lambda: 2)",
        "@job\ndef send(): ...\nfirst = send\n@job\ndef send(): ...",
        "class Mailer:\n    def send(self): ...\none = job(Mailer().send)\ntwo = job(Mailer().send)",
    ],
)
def test_two_functions_never_share_a_name(module, source):
    with pytest.raises(BadDeclaration, match=r"is taken by .*shop_tasks.py:\d+\. Give each job"):
        module(source)


def test_two_modules_that_share_a_careless_decorator_clash_too(module):
    module(CARELESS, "careless")
    source = "from careless import logged\n@job\n@logged\ndef {}(n): ..."
    module(source.format("refund"), "refunds")
    with pytest.raises(BadDeclaration, match=r"functools\.wraps"):
        module(source.format("charge"), "charges")


def test_a_reloaded_module_may_declare_its_jobs_again(module):
    module("@job\ndef answer(): return 1")
    module("\n\n@job\ndef answer(): return 2")
    assert registry.get("shop_tasks.answer")() == 2


def test_a_function_whose_name_went_to_another_cannot_be_enqueued():
    def make(n):
        return job(name="add")(lambda m: n + m)

    one, two = make(1), make(2)
    assert two.spec((1,), {}).calls == [("[1]", None)]
    with pytest.raises(InvalidInput, match="Another function has been declared as 'add'"):
        one.enqueue(1)


@pytest.mark.parametrize(
    "method", ["@job\n    def send(self, to)", "@classmethod\n    @job\n    def send(cls, to)"]
)
def test_a_method_is_refused(module, method):
    with pytest.raises(BadDeclaration, match="cannot go on a method"):
        module(f"class Mailer:\n    {method}: ...")


def test_static_methods_and_class_attributes_are_ordinary_jobs(module):
    tasks = module("""
        @job
        def export(n): return n
        class Mailer:
            task = export
            @staticmethod
            @job
            def above(to): return to
            @job
            @staticmethod
            def below(to): return to
            @job
            def oddly_named(this, to=None): ...
    """)
    registry.load()
    mailer = tasks.Mailer()
    assert (mailer.task(1), mailer.above(2), mailer.below(3)) == (1, 2, 3)
    with pytest.raises(JobsError, match="is a method"):
        mailer.oddly_named.enqueue("ann")


@pytest.mark.parametrize("above", ["transaction.atomic", "transaction.atomic()", "logged", "functools.cache"])
def test_a_decorator_above_is_refused_with_its_line(module, above):
    module(f"import functools\nfrom django.db import transaction\n{CARELESS}@{above}\n@job\ndef pay(): ...")
    for _ in range(2):
        with pytest.raises(BadDeclaration, match=r"shop_tasks.py:10: @job must be the top decorator"):
            registry.load()


def test_a_decorator_above_that_only_registers_is_harmless_and_so_is_a_mock(module):
    tasks = module("@(lambda handler: handler)\n@job\ndef pay(): ...")
    with mock.patch("shop_tasks.pay", wraps=tasks.pay):
        registry.load()
    assert list(registry.handlers) == ["shop_tasks.pay"]


def supplies_first(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function("connection", *args, **kwargs)

    return wrapper


def supplies_by_keyword(function):
    @functools.wraps(function)
    def wrapper(*args, dry_run=False, **kwargs):
        return function(*args, client="client", **kwargs)

    return wrapper


def supplies_unreadably(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        args = ("connection", *args)
        return function(*args, **kwargs)

    return wrapper


def without_wraps(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def sign_in(connection, day: date, password, client=None): ...


def test_a_decorator_that_supplies_arguments_moves_the_checks_types_and_secrets_with_them():
    handler = job(transaction.atomic(supplies_first(supplies_by_keyword(sign_in))))
    spec = handler.spec((date(2030, 1, 2), "hunter2"), {"dry_run": True})
    assert spec.calls == [('["2030-01-02","hunter2"]', '{"dry_run":true}')]
    assert spec.fields["secret_args"] == [1]
    with pytest.raises(InvalidInput, match="missing a required argument: 'password'"):
        handler.spec((date(2030, 1, 2),), {})
    with pytest.raises(InvalidInput, match="unexpected keyword argument 'client'"):
        handler.spec((date(2030, 1, 2), "hunter2"), {"client": 1})


def test_a_decorator_that_cannot_be_read_is_trusted_and_its_secrets_are_still_hidden():
    handler = job(supplies_unreadably(sign_in))
    for make in (handler.spec, handler.spec_from_json):
        assert 1 in make(("2030-01-02", "hunter2"), {}).fields["secret_args"]


def test_a_decorator_without_wraps_hides_neither_types_nor_secrets():
    spec = job(name="sign_in")(without_wraps(sign_in)).spec((None, date(2030, 1, 2), "hunter2"), {})
    assert spec.fields["secret_args"] == [2]


def test_rq_enqueues_and_runs_a_declared_function_by_its_path(module, redis_url):
    tasks = module("""
        @job(name="double")
        def double(n):
            current().progress(1, 2)
            return current().step("twice", lambda: 2 * n)
        @job
        async def later(): return current().attempt
    """)
    with Redis.from_url(redis_url) as redis:
        queue = Queue(connection=redis, serializer=JSONSerializer)
        doubled, awaited = queue.enqueue(tasks.double, 21), queue.enqueue(tasks.later)
        worker = SimpleWorker([queue], connection=redis, serializer=JSONSerializer)
        for each in (doubled, awaited):
            worker.execute_job(each, queue)
        assert (doubled.return_value(), awaited.return_value()) == (42, 1)
    assert doubled.func_name == Callback(tasks.double).name == "shop_tasks.double"


@pytest.mark.django_db
@pytest.mark.parametrize("order", ["@job\n@rq_job", "@rq_job\n@job"])
def test_rqs_decorator_and_ours_work_together(module, redis_url, order):
    tasks = module(
        "import redis, rq.decorators\n"
        f"rq_job = rq.decorators.job('default', connection=(server := redis.Redis.from_url({redis_url!r})))\n"
        f"{order}\ndef send(to): ..."
    )
    registry.load()
    with tasks.server:
        assert tasks.send.delay("ann").func_name == "shop_tasks.send"
    assert tasks.send.using(delay=60).enqueue("bob").state == "scheduled"


def test_a_handler_can_be_pickled_copied_and_mocked_like_a_function(module):
    tasks = module("@job\nasync def send(to): ...")
    assert pickle.loads(pickle.dumps(tasks.send)) is copy.deepcopy(tasks.send) is tasks.send
    for options in ({}, {"autospec": True}):
        with mock.patch("shop_tasks.send", **options):
            tasks.send.enqueue("ann")
            tasks.send.enqueue.assert_called_once_with("ann")
