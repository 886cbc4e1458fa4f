"""A job as its caller describes it: checked, and not yet stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

# Positional and keyword arguments as JSON text; each is None when empty.
Call = tuple[str | None, str | None]
# The fields of a spec that are stored as JSON text.
JSON_FIELDS = frozenset(("query", "tags", "metadata", "backoff", "secret_args"))


@dataclass(slots=True)
class JobSpec:
    """Jobs that differ only in their arguments.

    `fields` holds Job fields, and also `delay`, `run_at`, `ready`, `debounce`, `after` and
    `enqueued_by`, the id of the job whose handler made the spec.
    """

    fields: Mapping[str, Any]
    calls: list[Call]
    # One for each call, if the caller has chosen them.
    ids: list[UUID] | None = None

    def encode(self) -> bytes:
        """For the way from a handler's process to its worker."""
        return msgspec.msgpack.encode((_as_plain(self.fields), self.calls, self.ids))

    @classmethod
    def decode(cls, encoded: bytes) -> "JobSpec":
        fields, calls, ids = _decode(encoded)
        for name in JSON_FIELDS.intersection(fields):
            fields[name] = msgspec.json.decode(fields[name])
        if "after" in fields:
            fields["after"] = [UUID(text) for text in fields["after"]]
        for name in {"workflow_id", "enqueued_by"}.intersection(fields):
            fields[name] = UUID(fields[name])
        return cls(fields, calls, ids)


class Arguments(NamedTuple):
    """A call's decoded arguments. `secret_args` lists the secret positions; None if unknown."""

    args: list[Any] | None
    kwargs: dict[str, Any] | None
    secret_args: list[int] | None
    query: Any = None


_decode = msgspec.msgpack.Decoder(tuple[dict[str, Any], list[Call], list[UUID] | None]).decode


def _as_plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    # MessagePack keeps times as they are, but not JSON's largest numbers.
    return {
        name: msgspec.json.encode(value) if name in JSON_FIELDS else value for name, value in fields.items()
    }
