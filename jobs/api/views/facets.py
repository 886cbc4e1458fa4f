"""What the jobs that match a search have in common."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from rest_framework.request import Request

from jobs import searching
from jobs.api.endpoint import Endpoint, Ok, operation
from jobs.permissions import VIEW
from jobs.records.shapes import described


class FacetsRequest(Struct, forbid_unknown_fields=True):
    """Null means the same as leaving a key out."""

    query: Annotated[str, Meta(description="A Lucene query. Blank matches everything.")] | None = None
    fields: list[Annotated[str, described(enum=list(searching.FACET_FIELDS))]] | None = None
    size: Annotated[int, Meta(ge=1, le=100, description="How many values to give of each field.")] | None = 10
    over: Annotated[str, described(enum=["created", "updated"])] | None = None


class FacetValue(Struct):
    value: str
    count: int


class Bucket(Struct):
    """It ends where the next one starts."""

    start: datetime
    count: int


class FacetsReply(Ok):
    total: int
    exact: Annotated[bool, Meta(description="False if some counts are estimates.")]
    facets: dict[str, list[FacetValue]]
    histogram: list[Bucket]


class Facets(Endpoint):
    @operation(
        "jobFacets",
        "The commonest values among a search's matches, and their spread over time",
        VIEW,
        body=FacetsRequest,
        reply=FacetsReply,
        example={"query": "state:failed", "fields": ["handler", "error_kind"]},
    )
    def post(self, request: Request, body: FacetsRequest) -> Ok:
        fields = searching.FACET_FIELDS if body.fields is None else tuple(dict.fromkeys(body.fields))
        found = searching.parse_jobs(body.query or "").facets(fields, body.size or 10, body.over or "created")
        return FacetsReply(
            found.total,
            found.exact,
            {field: [FacetValue(*value) for value in values] for field, values in found.values.items()},
            [Bucket(bucket.start, bucket.count) for bucket in found.histogram],
            ok=True,
        )
