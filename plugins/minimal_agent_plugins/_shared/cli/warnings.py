"""Showing the framework's log on a terminal."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..log import log
from .terminal import echo

REPEAT_SECONDS = 60
_REMEMBERED = 1000


class Unrepeated(logging.Filter):
    """Passes a text at most once a minute, so that a lasting fault neither floods nor goes silent."""

    def __init__(self) -> None:
        super().__init__()
        self._passed: dict[str, float] = {}
        """When each text last passed, oldest first."""

    def filter(self, record: logging.LogRecord) -> bool:
        """Whether to show it."""
        text = record.getMessage()
        if text in self._passed and 0 <= record.created - self._passed[text] < REPEAT_SECONDS:
            return False
        self._passed.pop(text, None)
        self._passed[text] = record.created
        if len(self._passed) > _REMEMBERED:
            del self._passed[next(iter(self._passed))]
        return True


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label, colour = ("Error", "red") if record.levelno >= logging.ERROR else ("Warning", "yellow")
        echo(f"{label}: {record.getMessage()}", err=True, fg=colour)
        if record.exc_info and (error := record.exc_info[1]):
            echo("".join(traceback.format_exception(error)), err=True, nl=False, dim=True)


@contextmanager
def warnings_shown() -> Iterator[None]:
    handler = _ToStderr(logging.WARNING)
    handler.addFilter(Unrepeated())
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def quiet(instead: Callable[[logging.LogRecord], None] = lambda record: None) -> Iterator[None]:
    """Hold back the framework's warnings, for a command that reports them in its own way."""

    def divert(record: logging.LogRecord) -> bool:
        instead(record)
        return False

    log.filters.insert(0, divert)
    try:
        yield
    finally:
        log.removeFilter(divert)
