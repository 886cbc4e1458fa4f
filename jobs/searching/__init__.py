"""Searching jobs and work items. This loads the query parser, so workers do not import it."""

from jobs.searching.completion import complete
from jobs.searching.errors import BadQuery, SearchTimeout
from jobs.searching.facets import FACET_FIELDS, Facets, FacetValue
from jobs.searching.fields import JOB_SORTS, WORK_ITEM_SORTS
from jobs.searching.histogram import Bucket
from jobs.searching.limit import time_limit
from jobs.searching.query import Page, Query, parse_jobs, parse_work_items, refine, refine_span
from jobs_lucene.completion import Completion
from jobs_lucene.values import quote

__all__ = [
    "FACET_FIELDS",
    "JOB_SORTS",
    "WORK_ITEM_SORTS",
    "BadQuery",
    "Bucket",
    "Completion",
    "FacetValue",
    "Facets",
    "Page",
    "Query",
    "SearchTimeout",
    "complete",
    "parse_jobs",
    "parse_work_items",
    "quote",
    "refine",
    "refine_span",
    "time_limit",
]
