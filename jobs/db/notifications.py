"""PostgreSQL's NOTIFY and LISTEN, on a connection that does nothing else."""

import select
from collections.abc import Callable, Iterator
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

CHANNEL = "jobs_wake"
MAX_PAYLOAD_BYTES = 7_999
TIMEOUT_SECONDS = 2
PING_SECONDS = 5


def are_supported(database: BaseDatabaseWrapper) -> bool:
    return database.vendor == "postgresql"


class Notifications:
    """Each method raises OSError if the server fails or does not answer."""

    def __init__(self) -> None:
        import psycopg

        self._errors = psycopg.Error
        parameters = connections[DEFAULT_DB_ALIAS].get_connection_params()
        parameters["connect_timeout"] = TIMEOUT_SECONDS
        try:
            self._connection: Any = psycopg.connect(**parameters)
        except psycopg.Error as error:
            raise OSError(error) from error
        self._server = self._connection.pgconn

    def notify(self, payload: str) -> None:
        """A payload that is too long is sent as an empty one."""
        encoded = payload.encode()
        self._ask(f"SELECT pg_notify('{CHANNEL}', $1)", encoded if len(encoded) <= MAX_PAYLOAD_BYTES else b"")

    def is_through_a_pooler(self) -> bool:
        """A pooler makes up the process id that it gives a client."""
        return self._ask("SELECT pg_backend_pid()") != str(self._server.backend_pid).encode()

    def listen(self, go_on: Callable[[], bool]) -> Iterator[str]:
        self._ask(f"LISTEN {CHANNEL}")
        while go_on():
            while notification := self._server.notifies():
                yield notification.extra.decode()
            if not self._receive(PING_SECONDS):
                self._ask("SELECT 1")

    def close(self) -> None:
        self._connection.close()

    def _ask(self, statement: str, *parameters: bytes) -> bytes | None:
        """Through libpq itself, since psycopg's own calls take no timeout."""
        value = None
        try:
            self._server.send_query_params(statement.encode(), list(parameters))
            self._server.flush()
            while True:
                while self._server.is_busy():
                    if not self._receive(TIMEOUT_SECONDS):
                        raise TimeoutError("it does not answer")
                if not (result := self._server.get_result()):
                    return value
                if result.error_message:
                    raise OSError(result.error_message.decode(errors="replace"))
                value = result.get_value(0, 0) if result.ntuples else None
        except self._errors as error:
            raise OSError(error) from error

    def _receive(self, timeout: float) -> bool:
        try:
            poll = select.poll()
            poll.register(self._server.socket, select.POLLIN)
            if is_readable := bool(poll.poll(timeout * 1000)):
                self._server.consume_input()
        except self._errors as error:
            raise OSError(error) from error
        return is_readable
