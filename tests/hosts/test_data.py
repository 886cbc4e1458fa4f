"""What a host does with our tables: Django's dumps and test tools, links, backups and replicas."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from tests.support.servers import postgres_program

SETTINGS = """
from jobs.site.settings import *

INSTALLED_APPS += ["shop"]
DATABASES["default"]["TEST"] = {"NAME": f"{DATABASES['default']['NAME']}_host"}
"""
MAKE_HISTORY = "from shop.tasks import make_history; make_history()"
REPLICA = """
class Router:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, *objects, **hints):
        return True

DATABASES["replica"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": "replica.sqlite3"}
DATABASE_ROUTERS = [Router()]
SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
ALLOWED_HOSTS = ["testserver"]
"""
USE_EVERYTHING = """
import io, json
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from jobs.models import Job
from shop.tasks import make_history

def command(*arguments):
    call_command(*arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue().strip()

make_history()
failed, fanned = Job.objects.get(handler="decline"), Job.objects.filter(handler="pages").earliest("created")
assert (failed.state, fanned.work_items.count()) == ("failed", 3)
failed.refresh_from_db()
for words in ("status --details", "failed", "search volcano", f"show {fanned.id}", "export", "prune"):
    command("jobs", *words.split())

owner, caller = Client(), Client(headers={"apikey": command("apikey", "owner")})
owner.force_login(User.objects.get())
pages = ["", "?q=volcano", "/failures", "/queues", "/schedules", f"/{failed.id}", f"/{fanned.id}"]
routes = ["dashboard", "jobs?q=volcano", "work-items", f"jobs/{fanned.id}", "queues/summary", "metrics"]
statuses = {page: owner.get("/jobs" + page).status_code for page in pages}
statuses |= {route: caller.get("/api/" + route).status_code for route in routes}
statuses["keys"] = owner.get("/admin/jobs/apikey/").status_code
statuses["retry"] = caller.post(f"/api/jobs/{failed.id}/retry").status_code
print(json.dumps(statuses))
"""


@pytest.fixture
def host(site):
    shutil.copytree(Path(__file__).parent / "shop", site.folder / "shop")
    (site.folder / "host_settings.py").write_text(SETTINGS)
    site.env["DJANGO_SETTINGS_MODULE"] = "host_settings"
    return site


def test_the_hosts_own_tests_pass(host):
    host.run("shell", "-c", MAKE_HISTORY)
    host.run("dumpdata", "jobs", "--output=history.json")
    # Django cannot restore its own content types after a test that has no `serialized_rollback`.
    labels = ("shop.cases.SerializedRollback", "shop.cases")
    assert "\nOK" in host.run("test", *labels, "--no-input", timeout=300).stderr


@pytest.mark.postgres
@pytest.mark.parametrize("options", [["--single-transaction"], ["--disable-triggers"]], ids=" ".join)
def test_restoring_only_the_data_gives_true_counts(host, database_url, options):
    def seen(url):
        commands = (["status", "--json"], ["search", "volcano OR error:declined", "--count"], ["export"])
        return [sorted(host.run("jobs", *words, DATABASE_URL=url).stdout.splitlines()) for words in commands]

    def postgres(program, *arguments):
        result = subprocess.run([postgres_program(program), *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    host.run("shell", "-c", MAKE_HISTORY)
    dump, name = host.folder / "dump", connection.settings_dict["NAME"]
    copy = database_url.replace(name, f"{name}_copy")
    postgres("pg_dump", "--format=custom", "--file", dump, database_url)
    postgres("createdb", "--maintenance-db", database_url, f"{name}_copy")
    try:
        postgres("pg_restore", "--schema-only", "--dbname", copy, dump)
        postgres("pg_restore", "--data-only", *options, "--dbname", copy, dump)
        assert seen(copy) == seen(database_url)
    finally:
        postgres("dropdb", "--force", "--maintenance-db", database_url, f"{name}_copy")


@pytest.mark.sqlite
def test_with_a_replica_every_query_of_ours_goes_to_the_primary(host, admin_user):
    """The replica has the users and none of our tables, so one stray read fails."""
    admin_user.username = "owner"
    admin_user.save()
    with closing(sqlite3.connect(host.folder / "replica.sqlite3")) as replica:
        connection.connection.backup(replica)
        for table in connection.introspection.table_names(include_views=False):
            if table.startswith("jobs_"):
                replica.execute(f"DROP TABLE IF EXISTS {table}")
    (host.folder / "host_settings.py").write_text(SETTINGS + REPLICA)

    statuses = json.loads(host.run("shell", "-v0", "-c", USE_EVERYTHING).stdout.splitlines()[-1])
    assert set(statuses.values()) == {200}, statuses
    assert "no such table" not in host.run("jobs", "work", "--burst").stderr
    assert json.loads(host.run("jobs", "status", "--json").stdout)["completed"] == 4
