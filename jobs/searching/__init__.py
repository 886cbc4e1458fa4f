"""Searching jobs and work items. This loads the query parser, so workers do not import it."""

from jobs.searching.completion import complete
from jobs.searching.errors import BadQuery, SearchTimeout
from jobs.searching.fields import JOB_SORTS, WORK_ITEM_SORTS
from jobs.searching.limit import time_limit
from jobs.searching.query import Page, Query, parse_jobs, parse_work_items, refine
from jobs_lucene.completion import Completion
from jobs_lucene.patterns import quote

__all__ = [
    "JOB_SORTS",
    "WORK_ITEM_SORTS",
    "BadQuery",
    "Completion",
    "Page",
    "Query",
    "SearchTimeout",
    "complete",
    "parse_jobs",
    "parse_work_items",
    "quote",
    "refine",
    "time_limit",
]
