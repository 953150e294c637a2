"""Carries an exception with its chain and tracebacks, or a stand-in for one that cannot travel."""

import io
import pickle
import sys
from contextlib import suppress
from types import TracebackType
from typing import Any, NamedTuple

from .exception_state import GROUP, fill, make, reduce, state_of
from .origins import MAIN_NAMES
from .receiving import explain
from .recipe import dumps

# A generator's frame has no caller, and so keeps none alive.
_FRAME = (lambda: (yield)).__code__
Frame = tuple[str, str, str, int, int]  # module, file, function, its first line, the current line


class _Record(NamedTuple):
    """One exception. It names others by their positions in the list of records."""

    summary: str
    content: bytes | str  # a pickle, or why there is none
    notes: list[str]
    frames: list[Frame]
    members: list[int]
    cause: int | None
    context: int | None
    suppress_context: bool


def dump_exception(error: BaseException) -> bytes:
    """Pickle `error` and every exception that it is chained to. Never raises."""
    error = explain(error)
    errors, positions = [error], {id(error): 0}

    def position(other: BaseException) -> int:
        if id(other) not in positions:
            positions[id(other)] = len(errors)
            errors.append(other)
        return positions[id(other)]

    try:
        records = [
            _Record(
                _summary(each),
                _content(each),
                _notes(each),
                _frames(each.__traceback__),
                [position(member) for member in _members(each)],
                None if each.__cause__ is None else position(each.__cause__),
                None if each.__context__ is None else position(each.__context__),
                each.__suppress_context__,
            )
            for each in errors  # which grows meanwhile
        ]
        return pickle.dumps(records)
    except BaseException as failure:
        record = _Record(_summary(error), _summary(failure), [], [], [], None, None, False)
        return pickle.dumps([record])


def load_exception(data: bytes) -> BaseException:
    """The exception that `dump_exception` was given, or a stand-in. Never raises."""
    errors: dict[int, BaseException] = {}

    def build(position: int) -> BaseException:
        if position not in errors:
            record = records[position]
            errors[position] = _load(record, [build(member) for member in record.members])
        return errors[position]

    try:
        records: list[_Record] = pickle.loads(data)
        for position, record in enumerate(records):
            links = {
                "__traceback__": _traceback(record.frames),
                "__cause__": None if record.cause is None else build(record.cause),
                "__context__": None if record.context is None else build(record.context),
                "__suppress_context__": record.suppress_context,
            }
            fill(build(position), links | ({"__notes__": record.notes} if record.notes else {}))
        return errors[0]
    except Exception as failure:
        return RuntimeError(f"the worker's exception could not be read: {_summary(failure)}")
    finally:
        errors.clear()  # `build` refers to itself, and so lasts until a collection.


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (isinstance(value, BaseException) and reduce(value)) or NotImplemented


def _content(error: BaseException) -> bytes | str:
    # A group's members are records of their own, so that each may fail alone.
    value = (type(error), error.message, state_of(error)) if isinstance(error, GROUP) else error
    with suppress(BaseException):  # plain pickle first, which spares most workers an import
        _PlainPickler(output := io.BytesIO(), protocol=4).dump(value)
        if not any(name.encode() in output.getvalue() for name in MAIN_NAMES):
            return output.getvalue()
    try:
        return dumps(value)
    except BaseException as failure:
        return _summary(failure)


def _load(record: _Record, members: list[BaseException]) -> BaseException:
    if isinstance(record.content, str):
        return _stand_in(record, f"could not be pickled: {record.content}")
    try:
        error = pickle.loads(record.content)
        if members:
            kind, message, state = error
            fill(error := make(kind, (message, members)), state)
    except (Exception, SystemExit) as failure:
        return _stand_in(record, f"could not be unpickled: {_summary(failure)}")
    if not isinstance(error, BaseException):
        return _stand_in(record, f"was unpickled as {type(error).__name__}")
    return error


def _stand_in(record: _Record, reason: str) -> RuntimeError:
    return RuntimeError(f"{record.summary} (this stands in for that exception, which {reason})")


def _summary(error: BaseException) -> str:
    kind = type(error)
    prefix = "" if kind.__module__ in ("builtins", *MAIN_NAMES) else f"{kind.__module__}."
    try:
        return f"{prefix}{kind.__qualname__}: {error}"
    except BaseException:
        return f"{prefix}{kind.__qualname__}"


def _notes(error: BaseException) -> list[str]:
    notes = vars(error).get("__notes__")
    return [note for note in notes if type(note) is str] if isinstance(notes, list) else []


def _members(error: Any) -> tuple[BaseException, ...]:
    return error.exceptions if isinstance(error, GROUP) else ()


def _frames(traceback: TracebackType | None) -> list[Frame]:
    frames = []
    while traceback is not None:
        code, module = traceback.tb_frame.f_code, str(traceback.tb_frame.f_globals.get("__name__"))
        line = traceback.tb_lineno or 0
        frames.append((module, code.co_filename, code.co_name, code.co_firstlineno, line))
        traceback = traceback.tb_next
    return frames


def _traceback(frames: list[Frame]) -> TracebackType | None:
    """A real traceback, of frames that have the worker's names and lines and nothing else."""
    traceback = None
    for module, file, function, first_line, line in reversed(frames):
        code = _FRAME.replace(co_filename=file, co_name=function, co_firstlineno=first_line)
        instruction = -1  # none, so no carets
        if (3, 11) <= sys.version_info < (3, 13):
            # These would print a blank line instead. Give each instruction a line with no columns.
            table = b"\xe8\x00" * (len(code.co_code) // 2)
            code, instruction = code.replace(co_firstlineno=line, co_linetable=table), 0
        frame = eval(code, {"__name__": module}).gi_frame
        traceback = TracebackType(traceback, frame, instruction, line)
    return traceback
