"""The settings of a django-rq project, for real processes. RQ_CLASSES=stock leaves our classes out."""

import os

import environ

SECRET_KEY = "only for tests"
USE_TZ = True
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django_rq"]
DATABASES = {"default": environ.Env.db_url_config(os.environ["DATABASE_URL"])}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
    }
else:
    DATABASES["default"]["OPTIONS"] = {"prepare_threshold": 1}
RQ_QUEUES = {name: {"URL": os.environ["REDIS_URL"]} for name in ("default", "low-priority")}

if os.environ.get("RQ_CLASSES") != "stock":
    INSTALLED_APPS += ["jobs"]
    RQ = {
        "WORKER_CLASS": "jobs.worker.rq.Worker",
        "QUEUE_CLASS": "jobs.worker.rq.Queue",
        "JOB_CLASS": "jobs.worker.rq.Job",
    }
    JOBS_LEASE_SECONDS = 3
    # It has no admin and no URLs.
    SILENCED_SYSTEM_CHECKS = ["jobs.E005", "jobs.W005", "jobs.W001"]
