from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "jobs.site"
    label = "jobs_site"
