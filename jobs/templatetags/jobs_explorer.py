"""Filters and tags for the explorer's templates."""

from datetime import datetime

from django import template
from django.urls import reverse
from django.utils.html import format_html

from jobs.admin import wording

register = template.Library()
register.filter("status", wording.status)
register.filter("priority", wording.priority)
register.filter("span", wording.span)
register.filter("short_id", wording.short_id)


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
def search_for(field: str, value: object) -> str:
    """The address of the list of all jobs that have this value."""
    return reverse("jobs:list", query={"queue": "", "field": field, "value": value or ""})


@register.inclusion_tag("jobs/explorer/parts/sortable.html", takes_context=True)
def sortable(context: template.Context, name: str, title: str, classes: str = "") -> dict[str, object]:
    """The heading of a column that can order its table."""
    shared = {key: context[key] for key in ("request", "order")}
    return shared | {"name": name, "title": title, "classes": classes}
