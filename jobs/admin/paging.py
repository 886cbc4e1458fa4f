"""Pages of 25, with no total."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

from django.db.models import QuerySet
from django.http import QueryDict

SIZE = 25
T = TypeVar("T")


class Links(NamedTuple):
    name: str
    number: int
    previous: str | None
    next: str | None


@dataclass(frozen=True)
class Pager:
    parameters: QueryDict
    name: str
    number: int
    size: int

    @classmethod
    def of(cls, parameters: QueryDict, name: str = "page", size: int = SIZE) -> Self:
        """Anything but a page number means the first page."""
        text = parameters.get(name, "")
        return cls(parameters, name, int(text) if re.fullmatch("[1-9][0-9]{0,8}", text) else 1, size)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def cut(self, rows: "Sequence[T] | QuerySet[Any, T]") -> tuple[list[T], Links]:
        """This page of a list or a queryset, and its links."""
        found = list(rows[self.offset : self.offset + self.size + 1])
        return found[: self.size], self.links(more=len(found) > self.size)

    def links(self, more: bool) -> Links:
        previous = self._address(self.number - 1) if self.number > 1 else None
        return Links(self.name, self.number, previous, self._address(self.number + 1) if more else None)

    def _address(self, number: int) -> str:
        parameters = self.parameters.copy()
        parameters[self.name] = str(number)
        return f"?{parameters.urlencode()}"
