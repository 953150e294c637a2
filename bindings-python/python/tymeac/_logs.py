"""Carrying a worker process's log records to the host's handlers."""

import contextlib
import io
import logging
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._native import log_to_host

# They stay open, in case the worker has other uses for them.
_dropped: list[logging.Handler] = []
_PLAIN = (str, int, float, bool, bytes, type(None))


class Setup(NamedTuple):
    """The host's loggers, by name, as a queue starts."""

    levels: dict[str, int]
    handled: list[str]


def _loggers() -> Iterator[tuple[str, logging.Logger]]:
    yield "", logging.root
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger):
            yield name, logger


def capture() -> Setup:
    levels = {name: logger.level for name, logger in _loggers() if logger.level or not name}
    handled = [
        name
        for name, logger in _loggers()
        if not all(isinstance(it, logging.NullHandler) for it in logger.handlers)
    ]
    return Setup(levels, handled)


def restore(setup: Setup) -> None:
    """For a template that has done its imports. The handlers that those added, the host has too."""
    for name, level in setup.levels.items():
        logging.getLogger(name).setLevel(level)
    for logger in map(logging.getLogger, setup.handled):
        _dropped.extend(logger.handlers)
        logger.handlers.clear()
        if not logger.propagate:
            logger.addHandler(_to_host)
    logging.root.addHandler(_to_host)
    configure = logging.basicConfig

    def configure_here(**options: Any) -> None:
        """It would otherwise take the way to the host for a handler, and do nothing."""
        logging.root.removeHandler(_to_host)
        configure(**options)

    logging.basicConfig = configure_here


def idle_descriptors() -> set[int]:
    """Those of the log files that `restore` has left unused."""
    files = (it.stream for it in _dropped if isinstance(it, logging.FileHandler))
    return {file.fileno() for file in files if file is not None}


class _ToHost(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            if not _is_handled_here(record) and not log_to_host(_dump(record)):
                # This is a forked copy of the worker.
                _last_resort(record)
        except Exception:
            self.handleError(record)


_to_host = _ToHost()


def _is_handled_here(record: logging.LogRecord) -> bool:
    """Whether the worker has given itself a handler, which the host's may well repeat."""
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger is not None:
        if any(_writes(it) and record.levelno >= it.level for it in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False


def _writes(handler: logging.Handler) -> bool:
    is_in_memory = isinstance(getattr(handler, "stream", None), io.StringIO)
    return not (is_in_memory or isinstance(handler, _ToHost | logging.NullHandler))


def _last_resort(record: logging.LogRecord) -> None:
    if logging.lastResort is not None and record.levelno >= logging.lastResort.level:
        logging.lastResort.handle(record)


def _dump(record: logging.LogRecord) -> bytes:
    fields = vars(record) | {"msg": record.getMessage(), "args": None, "exc_info": None}
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
    # Each `extra` by itself, with words in case the host cannot load it.
    extras = {
        name: (_pickled(fields.pop(name)), repr(value))
        for name, value in list(fields.items())
        if type(value) not in _PLAIN
    }
    return pickle.dumps((fields, extras))


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception:
        return b""


def handle(dumped: bytes) -> None:
    """For the host."""
    fields, extras = pickle.loads(dumped)
    for name, (pickled, words) in extras.items():
        fields[name] = words
        with contextlib.suppress(Exception):
            fields[name] = pickle.loads(pickled)
    record = logging.makeLogRecord(fields)
    logger = logging.getLogger(record.name)
    if logger.isEnabledFor(record.levelno):
        logger.handle(record)
