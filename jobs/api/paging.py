"""Reads a list a page at a time, and misses no record that changes meanwhile.

In the default order such a record moves to the front, which the client has already read. So when that order
ends, a second pass gives the records that changed, in the order of their creation, which nothing alters.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from django.db.models import Exists, OuterRef, Q

from jobs.api.filters import ListFilters
from jobs.errors import InvalidInput
from jobs.models import History, Job
from jobs.searching import Page, Query

# A change bears the time at which its transaction began, which may be before the first page was read.
COMMIT_LAG = timedelta(seconds=5)
_EPOCH, _TICK = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_CURSOR = re.compile(r"(\d{1,15})\.([\w=-]*)(?:\.(\d{1,17})(\.changed)?)?", re.ASCII)


class Cursor(NamedTuple):
    # The number of records before it, which gives `start` its meaning at any depth.
    start: int
    # The search's own cursor.
    place: str | None = None
    # The `updated` of the first record. Only the default order needs it.
    newest: datetime | None = None
    is_second_pass: bool = False

    @classmethod
    def read(cls, text: str) -> Self:
        if not (found := _CURSOR.fullmatch(text)) or not (found[2] or found[4]):
            raise InvalidInput("The cursor is not one that this list gave. Start again without it.")
        newest = _EPOCH + int(found[3]) * _TICK if found[3] else None
        return cls(int(found[1]), found[2] or None, newest, bool(found[4]))

    def __str__(self) -> str:
        newest = f".{(self.newest - _EPOCH) // _TICK}" if self.newest else ""
        return f"{self.start}.{self.place or ''}{newest}{'.changed' * self.is_second_pass}"


def read_page(query: Query, filters: ListFilters, caller: str) -> tuple[int, Page]:
    """The number of records before the page, and the page."""
    cursor = Cursor.read(filters["cursor"]) if filters["cursor"] else Cursor(filters["from"])
    sort, descending = filters["sort"], filters["order"] == "DESC"
    size, total = filters["size"], filters["track_total_hits"]
    if cursor.newest and cursor.is_second_pass:
        page = _changed(query, cursor.newest, caller, COMMIT_LAG).page(
            "created", size=size, cursor=cursor.place
        )
        page = page._replace(total=query.count() if total else None)
    else:
        page = query.page(sort, descending, size, 0 if cursor.place else cursor.start, cursor.place, total)

    following = cursor._replace(start=cursor.start + len(page.ids), place=page.next)
    if page.next:
        if cursor.start == 0 and descending and sort.lower() == "updated":
            first = query.queryset().model.objects.filter(id=page.ids[0])
            following = following._replace(newest=first.values_list("updated", flat=True).first())
        return cursor.start, page._replace(next=str(following))
    if (
        cursor.newest
        and not cursor.is_second_pass
        and _changed(query, cursor.newest, caller).page(size=1).ids
    ):
        return cursor.start, page._replace(next=str(following._replace(is_second_pass=True)))
    return cursor.start, page


def _changed(query: Query, newest: datetime, caller: str, lag: timedelta = timedelta()) -> Query:
    """A client that acts on each job that it reads must not be given that job a second time."""
    job_id = OuterRef("id" if query.queryset().model is Job else "job_id")
    acted_on = Exists(History.objects.filter(job_id=job_id, actor=caller, at__gt=newest))
    since = newest + _TICK
    return query.during("created", end=since).during("updated", since - lag).filter(Q(~acted_on))
