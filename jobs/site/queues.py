"""RQ_QUEUES for a site whose queues are named by its jobs, which load after the settings."""

from collections.abc import Iterator, Mapping

from django.core.management import CommandError

from jobs.core import values
from jobs.errors import InvalidInput


class NoSuchQueue(CommandError, KeyError):
    """A missing key that `rqworker` prints as one line."""

    __str__ = CommandError.__str__


class Queues(Mapping[str, dict[str, str]]):
    """Lists the declared queues, and answers to any valid name, since `using(queue=...)` may choose one."""

    def __init__(self, redis_url: str) -> None:
        self._redis_url = redis_url

    def __getitem__(self, name: str) -> dict[str, str]:
        if not self._redis_url:
            raise NoSuchQueue("RQ needs Redis: set REDIS_URL, or run `jobs work`, which needs none.")
        try:
            values.queue_name("A queue's name", name)
        except InvalidInput as error:
            raise NoSuchQueue(str(error)) from None
        return {"URL": self._redis_url}

    def __iter__(self) -> Iterator[str]:
        if self._redis_url:
            from jobs.declaring.registry import registry

            registry.load()
            yield from sorted({"default", *registry.queues()})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._redis_url)
