"""The engine turns table scans off. A query that needs one all the same may get any plan, however bad."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import job
from jobs.db import sql

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_debouncing_needs_no_table_scan():
    debounced = job(name="index")(lambda: None).using(unique_key="document", debounce=60)
    debounced.enqueue()
    with CaptureQueriesContext(connection) as captured:
        assert debounced.enqueue().is_duplicate
    reads = [query["sql"] for query in captured if query["sql"].startswith('SELECT "jobs_job"')]
    assert reads
    with sql.atomic(), connection.cursor() as cursor:
        for statement in reads:
            cursor.execute(f"EXPLAIN {statement}")
            assert "Seq Scan" not in str(cursor.fetchall())
