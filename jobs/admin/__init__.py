"""The Jobs Explorer. Every worker imports this through the admin's autodiscovery, so it stays light."""

from django.contrib import admin
from django.contrib.admin.sites import all_sites

from jobs.admin import sites
from jobs.admin.api_keys import ApiKeyAdmin
from jobs.admin.sidebar import ExplorerEntry
from jobs.models import ApiKey, Job


def register(site: admin.AdminSite) -> None:
    """Put the explorer and the API keys in an admin site's sidebar."""
    sites.chosen.append(site)
    _add_entries(site)


def _add_entries(site: admin.AdminSite) -> None:
    for model, entry in ((Job, ExplorerEntry), (ApiKey, ApiKeyAdmin)):
        if not site.is_registered(model):
            site.register(model, entry)


register(admin.site)
# Which site serves the explorer is known only once the URLs are loaded, and then it is too late to add
# entries. So every site gets them now, and they stay hidden on the others.
for _site in list(all_sites):
    _add_entries(_site)
