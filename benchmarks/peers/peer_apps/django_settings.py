"""Minimal Django settings for django-rq."""

from . import REDIS_URL

SECRET_KEY = "benchmark-only"
USE_TZ = True
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "django_rq"]
RQ_QUEUES = {"default": {"URL": REDIS_URL}}
