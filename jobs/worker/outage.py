from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection, reset_queries

from jobs.worker.attempt import logger

RETRY_SECONDS = 0.2


class Outage:
    """Lets a worker outlast its database, and says so once."""

    def __init__(self) -> None:
        self.is_on = False
        self._quiet_rounds = 0

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        """A database error ends the block and sets `is_on`."""
        try:
            if connection.connection is None and connection.vendor == "sqlite":
                # SQLite waits for a lock in C, where no signal reaches us.
                with connection.cursor() as cursor:
                    cursor.execute("PRAGMA busy_timeout = 1000")
            yield
        except Error as error:
            if not self._quiet_rounds:
                logger.warning(
                    "The database is unavailable (%s). Waiting for it.", " ".join(str(error).split())
                )
            self.is_on = True
            self._quiet_rounds = 10
            with suppress(Error):
                connection.close()
        else:
            self.is_on = False
            # Reads can work while writes do not, so one success does not end an outage.
            if self._quiet_rounds:
                self._quiet_rounds -= 1
                if not self._quiet_rounds:
                    logger.info("The database is back.")
        finally:
            reset_queries()
