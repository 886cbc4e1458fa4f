"""Sent by the worker, with `job`, once the outcome is committed."""

from django.dispatch import Signal

job_succeeded = Signal()
job_failed = Signal()
