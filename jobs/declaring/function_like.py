"""Lets an object stand where a library expects a function."""

from types import FunctionType
from typing import Any


def _takes_anything(*args: Any, **kwargs: Any) -> Any: ...


class FunctionLike:
    """RQ stores a function by its dotted path only if `inspect.isfunction` accepts it.

    `isinstance` believes `__class__`. The other attributes are those that `inspect` then reads.
    """

    __qualname__: str
    __code__ = _takes_anything.__code__
    __defaults__ = __kwdefaults__ = __closure__ = None
    __globals__: dict[str, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __dir__(self) -> list[str]:
        return [*dir(type(self)), *vars(self)]

    def __reduce_ex__(self, protocol: object) -> str:
        """Like a function, it is pickled by name and is its own copy."""
        return self.__qualname__
