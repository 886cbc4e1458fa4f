"""Searches and lists, of jobs and of work items."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, field
from rest_framework.request import Request

from jobs import records, searching
from jobs.api import paging
from jobs.api.access import actor, sees_payloads
from jobs.api.endpoint import Endpoint, operation
from jobs.api.filters import MAX_FROM, MAX_SIZE, JobFilters, ListFilters, WorkItemFilters, order_word
from jobs.api.streaming import Stream, with_list
from jobs.permissions import VIEW
from jobs.records.lists import RecordList
from jobs.records.shapes import described
from jobs.searching import Query

EXAMPLE = {"query": {"query": "state:failed AND updated:[-1h TO now]", "size": 100, "track_total_hits": True}}
Parse = Callable[[str], Query]


class Sort(Struct, forbid_unknown_fields=True):
    field: str = "updated"
    order: Annotated[str, described(enum=["ASC", "DESC"])] = "DESC"


class Search(Struct, forbid_unknown_fields=True):
    """Null means the same as leaving a key out."""

    query: Annotated[str, Meta(description="A Lucene query. Blank matches everything.")] | None = None
    sort: Annotated[list[Sort], Meta(max_length=1)] | None = None
    start: Annotated[int, Meta(ge=0, le=MAX_FROM)] | None = field(default=0, name="from")
    size: Annotated[int, Meta(ge=0, le=MAX_SIZE)] | None = 100
    track_total_hits: bool | None = False


class SearchRequest(Struct, forbid_unknown_fields=True):
    query: Search | str | None = None


class Page(Struct, kw_only=True):
    start: int
    count: int
    total: Annotated[int, Meta(description="With track_total_hits.")] | UnsetType = UNSET
    records: list[Any]
    next: (
        Annotated[str, Meta(description="On the lists: the cursor of the next page.")] | UnsetType | None
    ) = UNSET


class JobPage(Page, kw_only=True):
    records: list[records.JobRecord]


class WorkItemPage(Page, kw_only=True):
    records: list[records.WorkItemRecord]


class JobSearch(Endpoint):
    @operation("searchJobs", "Search jobs", VIEW, body=SearchRequest, reply=JobPage, example=EXAMPLE)
    def post(self, request: Request, body: SearchRequest) -> Page | Stream:
        return _search(request, body, searching.parse_jobs, records.jobs)


class WorkItemSearch(Endpoint):
    @operation(
        "searchWorkItems", "Search work items", VIEW, body=SearchRequest, reply=WorkItemPage, example=EXAMPLE
    )
    def post(self, request: Request, body: SearchRequest) -> Page | Stream:
        return _search(request, body, searching.parse_work_items, records.work_items)


class JobList(Endpoint):
    @operation("listJobs", "List jobs", VIEW, filters=JobFilters, reply=JobPage)
    def get(self, request: Request, filters: ListFilters) -> Page | Stream:
        return _list(request, filters, searching.parse_jobs, records.jobs)


class WorkItemList(Endpoint):
    @operation("listWorkItems", "List work items", VIEW, filters=WorkItemFilters, reply=WorkItemPage)
    def get(self, request: Request, filters: ListFilters) -> Page | Stream:
        return _list(request, filters, searching.parse_work_items, records.work_items)


def _search(request: Request, body: SearchRequest, parse: Parse, listed: RecordList[Any]) -> Page | Stream:
    search = body.query if isinstance(body.query, Search) else Search(body.query)
    [sort] = search.sort or [Sort()]
    page = parse(search.query or "").page(
        sort=sort.field,
        descending=order_word("order", sort.order) == "DESC",
        size=100 if search.size is None else search.size,
        offset=search.start or 0,
        total=bool(search.track_total_hits),
    )
    return _reply(request, listed, page, search.start or 0)


def _list(request: Request, filters: ListFilters, parse: Parse, listed: RecordList[Any]) -> Page | Stream:
    start, page = paging.read_page(filters.query(parse), filters, actor(request).name)
    return _reply(request, listed, page, start, page.next)


def _reply(
    request: Request,
    listed: RecordList[Any],
    page: searching.Page,
    start: int,
    cursor: str | UnsetType | None = UNSET,
) -> Page | Stream:
    total = UNSET if page.total is None else page.total
    return with_list(
        lambda found: Page(start=start, count=len(found), total=total, records=found, next=cursor),
        listed.in_batches(page.ids, sees_payloads(request)),
        count_key="count",
    )
