"""The Jobs Explorer. Every worker imports this through the admin's autodiscovery, so it stays light."""

from django.contrib import admin
from django.contrib.admin.sites import all_sites

from jobs.admin.api_keys import ApiKeyAdmin
from jobs.admin.sidebar import ExplorerEntry
from jobs.models import ApiKey, Job


def register(site: admin.AdminSite) -> None:
    """Put the explorer and the API keys in an admin site's sidebar."""
    if not site.is_registered(Job):
        site.register(Job, ExplorerEntry)
        site.register(ApiKey, ApiKeyAdmin)


register(admin.site)
for _site in list(all_sites):
    register(_site)
