"""The host's own tests. They run under its `manage.py test`, from test_data.py."""

from contextlib import suppress
from io import StringIO
from pathlib import Path

from django.core.management import call_command
from django.db import DatabaseError
from django.db.models import ProtectedError
from django.test import TestCase, TransactionTestCase, override_settings
from shop.models import Order
from shop.tasks import echo, make_history, pages

from jobs.models import Attempt, History, Job, WorkItem
from jobs.testing import run_jobs
from jobs.transfer import export_lines

SEARCHES = ("volcano", "tags:b2b", "error:declined", "state:ready", "handler:pages", "label:spring")


def jobs_command(*arguments):
    call_command("jobs", *arguments, stdout=(printed := StringIO()), stderr=StringIO())
    return printed.getvalue()


def status():
    return {name: int(count) for name, count in map(str.split, jobs_command("status").splitlines())}


def everything():
    found = {query: jobs_command("search", query, "--json") for query in SEARCHES}
    return sorted(export_lines(Job.objects.all())), status(), found


def finished_job(handler=echo):
    job = handler.enqueue()
    run_jobs()
    return Job.objects.get(id=job.id)


class Empty(TransactionTestCase):
    """Starts without the jobs that the host's migration enqueues."""

    def setUp(self):
        call_command("flush", interactive=False)


class Dumps(Empty):
    def round_trip(self, name, *selection):
        make_history()
        before = everything()
        call_command("dumpdata", *selection, output=name, verbosity=0)
        call_command("flush", interactive=False)
        self.assertEqual(set(status().values()), {0})
        for _ in range(2):  # Loading over the same rows changes nothing.
            call_command("loaddata", name, verbosity=0)
            self.assertEqual(everything(), before)
        self.assertEqual(run_jobs(), 4)
        self.assertEqual(status()["completed"], before[1]["completed"] + 2)

    def test_the_whole_database(self):
        self.round_trip("all.json", "--natural-foreign", "--exclude=contenttypes", "--exclude=auth")

    def test_the_app_as_json_lines(self):
        self.round_trip("jobs.jsonl", "jobs", "--format=jsonl")


class Fixtures(TestCase):
    fixtures = [Path("history.json").resolve()]

    def test_they_are_counted_found_and_run(self):
        self.assertEqual((status()["completed"], status()["failed"]), (2, 1))
        self.assertEqual(jobs_command("search", "volcano", "--count"), "1\n")
        self.assertEqual(Job.objects.get(label="spring").args, ["1", 1.0, None, "null"])
        run_jobs()
        self.assertEqual(status()["completed"], 4)


class SerializedRollback(TransactionTestCase):
    serialized_rollback = True

    def test_what_a_migration_enqueued_comes_back(self):
        [job] = Job.objects.all()
        self.assertEqual((job.args, job.tags, status()["pending"]), ([{"from": "migration"}], ["seed"], 1))
        self.assertEqual((run_jobs(delayed=True), status()["completed"]), (1, 1))

    test_and_again = test_what_a_migration_enqueued_comes_back


@override_settings(JOBS_KEEP_COMPLETED_DAYS=0)
class Links(Empty):
    def test_pruning_honours_on_delete(self):
        links = ("cascade", "set_null", "set_default", "protect", "restrict")
        jobs = {link: finished_job() for link in links}
        orders = {link: Order.objects.create(**{link: job}) for link, job in jobs.items()}
        orders["set_null"].many.add(finished_job())
        jobs_command("prune")
        self.assertCountEqual(Job.objects.all(), [jobs["protect"], jobs["restrict"]])
        self.assertCountEqual(Order.objects.all(), [orders[link] for link in links if link != "cascade"])
        self.assertFalse(Order.objects.exclude(set_null=None, set_default=None, many=None))
        self.assertEqual((status()["completed"], WorkItem.objects.count()), (2, 2))

    def test_jobs_that_must_stay_do_not_hold_up_the_rest(self):
        for link in ("protect", "restrict", "do_nothing"):
            Order.objects.create(**{link: finished_job()})
        unlinked = finished_job()
        self.assertEqual(jobs_command("prune", "--limit=1"), "pruned 1 jobs\n")
        self.assertEqual(Job.objects.exclude(id=unlinked.id).count(), 3)

    def test_deleting_a_protected_job_is_refused_and_leaves_it_whole(self):
        job = finished_job(pages)
        Order.objects.create(protect=job)
        with self.assertRaises(ProtectedError):
            job.delete()
        self.assertEqual((status()["completed"], WorkItem.objects.count()), (1, 3))


class Deleting(Empty):
    def check(self, delete):
        make_history()
        Order.objects.create(cascade=Job.objects.first())
        delete()
        for model in (Job, WorkItem, Attempt, History, Order):
            self.assertFalse(model.objects.exists(), model)
        self.assertEqual((set(status().values()), run_jobs(delayed=True)), ({0}, 0))

    def test_one_job_at_a_time(self):
        self.check(lambda: [job.delete() for job in Job.objects.all()])

    def test_a_queryset(self):
        self.check(Job.objects.all().delete)


class Saving(Empty):
    def test_a_row_read_earlier_cannot_change_the_state(self):
        stale = Job.objects.get(id=echo.enqueue(1).id)
        run_jobs()
        stale.label = "renamed"
        stale.save()
        job = Job.objects.get()
        self.assertEqual((job.state, job.result["args"], job.label), ("succeeded", [1], "renamed"))
        self.assertEqual((status()["completed"], run_jobs()), (1, 0))

    def test_it_cannot_bring_back_a_deleted_job(self):
        stale = Job.objects.get(id=echo.enqueue().id)
        Job.objects.all().delete()
        with suppress(DatabaseError, Job.DoesNotExist):
            stale.save()
        self.assertFalse(Job.objects.exists())
