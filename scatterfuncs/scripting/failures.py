"""The two ways in which reading a script fails: Python raises, or the script is refused.

An error that Python itself would raise keeps its class, and the script may catch it. Every other one is a `Refusal`.
Both become a `ScriptError` when they leave the translation.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import re
import sys
import traceback
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from scatterfuncs.errors import ScriptBoundsError, ScriptError, ScriptTypeError
from scatterfuncs.scripting.callees import name_of
from scatterfuncs.scripting.source import Source

_Error = TypeVar("_Error", bound=BaseException)

UNKNOWN_TEXT = "\N{OBJECT REPLACEMENT CHARACTER}"
"""In a string, this stands for a value that only a run knows. Such a string can be a message and nothing else."""

PASS_THE_STATE = (
    "A model keeps nothing between runs, so take the state as an argument and return its new value"
)

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_INNER_CLASS = re.compile(r"'?\b(scatterfuncs\.[\w.]+\.)?(Array|Traced|Items)\b'?")
_ORIGIN = "_scatterfuncs_origin"
_MOST_CALLS_SHOWN = 12


class Refusal(BaseException):
    """Code that cannot be modelled. It is no `Exception`, so that a script's `except` cannot swallow it."""

    def __init__(self, reason: str | Exception) -> None:
        self.reason = ValueError(reason) if isinstance(reason, str) else reason
        vars(self)[_ORIGIN] = Origin(origin_of(self.reason).places)


@dataclasses.dataclass(eq=False)
class Call:
    """One call of a function. An error in a library's function is blamed on the user's line that led there."""

    source: Source
    is_users: bool
    function: Any = None


Place = tuple[Call, ast.AST]


@dataclasses.dataclass
class Origin:
    """Where an error arose, from the script's own line inwards, and who raised it."""

    places: Sequence[Place] = ()
    is_pythons: bool = False
    statement: str | None = None
    """For a `raise` or an `assert`, the words with which a run that reaches it fails."""


def origin_of(error: BaseException) -> Origin:
    origin: Origin = vars(error).setdefault(_ORIGIN, Origin())
    return origin


def pythons(error: _Error, statement: str | None = None) -> _Error:
    """Mark an error as one that Python would raise too."""
    origin = origin_of(error)
    origin.is_pythons, origin.statement = True, origin.statement or statement
    return error


def natively(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a call of the script's in Python itself. What it raises is Python's, unless our own code raised it."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if Caller.OURS not in map(_kind_of, frames):
            pythons(error)
        raise


class Caller(enum.Enum):
    """Whose code uses a tensor: this package's, a line that is interpreted, or Python code that runs as it is."""

    OURS = enum.auto()
    SCRIPT = enum.auto()
    NATIVE = enum.auto()


def caller() -> Caller:
    """Who called the function that asks."""
    return _kind_of(sys._getframe(2))


def _kind_of(frame: types.FrameType) -> Caller:
    if frame.f_code is natively.__code__:
        return Caller.SCRIPT
    return Caller.OURS if frame.f_globals.get("__name__", "").startswith("scatterfuncs.") else Caller.NATIVE


def located(error: Refusal | Exception, places: Sequence[Place]) -> Refusal | Exception:
    """`error` with the place at which it was first seen. Unless it is Python's, it becomes a refusal."""
    if isinstance(error, IndexError | ZeroDivisionError):  # we raise these only where Python would
        pythons(error)
    if not isinstance(error, Refusal) and not origin_of(error).is_pythons:
        error = Refusal(error)
    origin = origin_of(error)
    origin.places = origin.places or list(dict(places).items())
    return error


def users_place(places: Sequence[Place]) -> Place:
    """The innermost of the user's own lines."""
    return next(place for place in reversed(places) if place[0].is_users)


def users_line(places: Sequence[Place]) -> str:
    """That line as `file.py:line`."""
    call, node = users_place(places)
    return call.source.location(node)


def message_of(error: BaseException) -> str:
    if isinstance(error, RecursionError):
        return (
            "calls, branches, loops or the terms of an expression nest too deeply here. Write recursion and long "
            "sums as loops"
        )
    message = _ADDRESS.sub("", str(error).removeprefix("ERROR: ").split("\nat: ")[0])
    message = (
        f"there is no key {message}" if isinstance(error, KeyError) else _INNER_CLASS.sub("tensor", message)
    )
    return (origin_of(error).statement or message or type(error).__name__).replace(UNKNOWN_TEXT, "?")


def script_error(failure: Refusal | Exception) -> ScriptError:
    """The user's line and what is wrong, then the calls from there into libraries, then those that led there."""
    reason, places = failure.reason if isinstance(failure, Refusal) else failure, origin_of(failure).places
    if isinstance(reason, ScriptError):
        return reason
    # The first place is the script's definition, which serves only if no line is to blame.
    own = max(position for position, (call, _) in enumerate(places) if call.is_users)
    (call, node), inner = places[own], places[own + 1 :]
    message = message_of(reason)
    if inner:
        message = f"in {name_of(inner[0][0].function)}: {message}"
    lines = [call.source.quote(node, message)]
    for words, others in (("which calls", inner), ("called from", places[1:own][::-1])):
        quoted = dict.fromkeys(each.source.quote(at, name_of(each.function)) for each, at in others)
        lines += [f"  {words} {text}" for text in list(quoted)[-_MOST_CALLS_SHOWN:]]
    kinds = {IndexError: ScriptBoundsError, TypeError: ScriptTypeError}
    error = next((kinds[kind] for kind in kinds if isinstance(reason, kind)), ScriptError)("\n".join(lines))
    error.__cause__ = reason
    return error
