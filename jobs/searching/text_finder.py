"""The first jobs by id that have a text: by walking the side table, or if it is rare by its index."""

from typing import Any
from uuid import UUID

from django.db import connection

from jobs.db import scans
from jobs.db.sql import run
from jobs.models import Job
from jobs.searching.fields import JOBS
from jobs.searching.order import Order, Row
from jobs.searching.statements import select
from jobs_lucene.conditions import EVERYTHING, Condition
from jobs_lucene.sql import Statement

# Budgets in rows of the side table, for a page of 100.
SAMPLE, WALK = 2_000, 40_000
# Asking for this many stops the planner from walking after a rare word that its statistics happen to hold.
RARE = 400
LONGEST_PREPARED = 2_000


def first_by_id(text: Condition, rest: Condition, order: Order, needed: int) -> tuple[list[Row], UUID | None]:
    """Those that also meet the `rest`, in order; and the last id looked at, unless they are all there are."""
    if rest == EVERYTHING:
        most = needed * 9 // 8
        jobs = Statement(f"SELECT {order.key} AS sort_key, id AS row_id FROM {Job._meta.db_table}")
    else:
        most = needed * 3
        jobs = select(Job.objects, {"sort_key": order.key, "row_id": "id"}, JOBS.filters.row_by_row(rest))
    furthest = min if order.descending else max

    def first(most: int, within: int | None = None, after: UUID | None = None) -> list[tuple[Any, ...]]:
        keys = JOBS.filters.first_keys(text, connection.vendor, most, order.descending, within, after)
        statement = (
            f"SELECT sort_key, side_key FROM ({keys.sql}) having_text "
            f"LEFT JOIN ({jobs.sql}) matching ON row_id = side_key"
        )
        # The sample is walked whatever the words are, so one plan serves them all.
        reusable = within == SAMPLE and len(statement) < LONGEST_PREPARED
        return run(statement, keys.params + jobs.params, prepare=reusable)

    found = []
    if scans.has_text_indexes():
        found = first(most, SAMPLE)
        if 0 < len(found) < most and (to_walk := most * SAMPLE // len(found)) <= WALK * (most / 100) ** 0.5:
            found += first(most - len(found), 2 * to_walk, after=furthest(id for _, id in found))
        if len(found) < most:
            most = max(most, RARE)
    if len(found) < most:
        found = first(most)
    rows = order.rows(found)
    matches = order.sorted(row for row in rows if row.key is not None)
    return matches, furthest(row.id for row in rows) if len(rows) == most else None
