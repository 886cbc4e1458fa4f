"""Hides secrets: a job's secret arguments wherever they are quoted, and any that their form gives away."""

from collections.abc import Iterable

from jobs.masking import forms, known
from jobs.masking.kinds import error_kind
from jobs.masking.names import secret_positions
from jobs.masking.payloads import Call, document, json_document, positional, secrets_of, text
from jobs.masking.spans import MASK, cover

__all__ = [
    "MASK",
    "document",
    "error_kind",
    "hide_secrets",
    "json_document",
    "positional",
    "secret_positions",
    "text",
]


def hide_secrets(error: str, calls: Iterable[Call]) -> str:
    """What a viewer may read of an error, or of any other text that these calls' handler wrote."""
    secrets = {secret for call in calls for secret in secrets_of(call)}
    return cover(error, [*forms.find(error), *known.find(error, secrets)])
