"""What one person sees of one job's data: masked, unless they may see payloads and ask for the secrets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from django.http import HttpRequest

from jobs import masking
from jobs.declaring.registry import registry
from jobs.models import Attempt, Job, WorkItem
from jobs.permissions import VIEW_PAYLOAD


def masked_error(row: Job | WorkItem | Attempt) -> str | None:
    return row.masked_error or (row.error and masking.text(row.error))


@dataclass(frozen=True)
class Visibility:
    job: Job
    payloads: bool
    secrets: bool

    @classmethod
    def of(cls, request: HttpRequest, job: Job) -> Self:
        payloads = request.user.has_perm(VIEW_PAYLOAD)
        return cls(job, payloads, payloads and request.GET.get("secrets") == "shown")

    def error(self, row: Job | WorkItem | Attempt) -> str | None:
        return row.error if self.secrets else masked_error(row)

    def document(self, value: Any) -> Any:
        return value if self.secrets else masking.document(value)

    def arguments(self, args: list[Any]) -> list[Any]:
        return args if self.secrets else masking.positional(args, self._secret_args)

    def text(self, text: str, item: WorkItem | None = None) -> str:
        """A log or a traceback, which may quote the arguments of the job or of its work item."""
        calls = [(row.args, row.kwargs, self._secret_args, self.job.query) for row in (self.job, item) if row]
        return text if self.secrets else masking.hide_secrets(text, calls)

    @cached_property
    def _secret_args(self) -> list[int] | None:
        """A job that was imported, or stored by an earlier version, may not say which are secret."""
        if self.job.secret_args is not None or self.job.rq_job_id:
            return self.job.secret_args
        registry.load()
        handler = registry.handlers.get(self.job.handler)
        return handler.secret_args if handler else None
