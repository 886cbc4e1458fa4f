"""Notices that a handler has reconfigured `logging`, and undoes it."""

import logging
from typing import NamedTuple


class _Settings(NamedTuple):
    level: int = logging.NOTSET
    propagate: bool = True
    disabled: bool = False
    handlers: tuple[logging.Handler, ...] = ()
    filters: tuple["logging._FilterType", ...] = ()


class LoggingState:
    def __init__(self) -> None:
        self._root = logging.getLogger()
        # Every change of a level empties every logger's cache, and so this one's.
        self._witness = logging.getLogger("jobs.worker.witness")
        self.save()

    def save(self) -> None:
        self._settings = {
            each: _Settings(each.level, each.propagate, each.disabled, (*each.handlers,), (*each.filters,))
            for each in self._loggers()
        }
        self._were_closed = self._closed_handlers()
        self._disabled_up_to = self._root.manager.disable
        self._mark()

    def has_changed(self) -> bool:
        return (
            not self._witness._cache  # type: ignore[attr-defined]
            or logging._handlerList != self._all_handlers  # type: ignore[attr-defined]
            or self._root.handlers != self._root_handlers
        )

    def restore(self) -> bool:
        """False if the project's handlers were closed, as `dictConfig` does, and so may no longer work."""
        if not self.has_changed():
            return True
        for logger in self._loggers():
            saved = self._settings.get(logger, _Settings())
            logger.level, logger.propagate, logger.disabled = saved.level, saved.propagate, saved.disabled
            logger.handlers, logger.filters = list(saved.handlers), list(saved.filters)
        logging.disable(self._disabled_up_to)
        self._mark()
        return self._closed_handlers() == self._were_closed

    def _closed_handlers(self) -> set[logging.Handler]:
        handlers = (handler for saved in self._settings.values() for handler in saved.handlers)
        return {handler for handler in handlers if getattr(handler, "_closed", False)}

    def _mark(self) -> None:
        self._witness.isEnabledFor(logging.INFO)
        self._all_handlers = logging._handlerList[:]  # type: ignore[attr-defined]
        self._root_handlers = self._root.handlers[:]

    def _loggers(self) -> list[logging.Logger]:
        known = list(self._root.manager.loggerDict.values())
        return [self._root, *(each for each in known if isinstance(each, logging.Logger))]
