"""Filters and tags for the explorer's templates."""

from datetime import datetime

from django import template
from django.urls import reverse
from django.utils.html import format_html

from jobs import masking
from jobs.admin import excerpts, wording

register = template.Library()
register.filter("status", wording.status)
register.filter("priority", wording.priority)
register.filter("span", wording.span)
register.filter("first_line", excerpts.first_line)
register.filter("masked", masking.text)


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def when(moment: datetime | None) -> str:
    return wording.Clock().element(moment) if moment else wording.MISSING


@register.filter
def exact(moment: datetime | None) -> str:
    return wording.Clock().exact(moment) if moment else wording.MISSING


@register.filter
def brief(moment: datetime | None) -> str:
    return wording.Clock().brief(moment) if moment else ""


@register.simple_tag
def icon(name: str) -> str:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#jobs-{}"/></svg>', name)


@register.simple_tag
def search_for(field: str, value: str | None) -> str:
    """The address of the list of all jobs that have this value."""
    return reverse("jobs:list", query={"queue": "", "field": field, "value": value or ""})
