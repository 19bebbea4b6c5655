"""Calls of Python's own functions and of its containers' methods, which take tensors like any other object.

Under a tensor's condition, and in a Loop, a call must be known to change nothing, or only what can be undone.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import logging
import sys
import types
from collections.abc import Iterator
from typing import Any

from scatterfuncs.numpy.array import Array, TypeOf
from scatterfuncs.numpy.entries.views import OpenShape
from scatterfuncs.numpy.table import wrapped
from scatterfuncs.scripting.callees import name_of, package_of, receiver_of
from scatterfuncs.scripting.failures import Refusal, natively
from scatterfuncs.scripting.joining import is_growing
from scatterfuncs.scripting.memory import CONTAINERS
from scatterfuncs.scripting.semantics import Counted, CountedIterator, Semantics
from scatterfuncs.scripting.tensors import Traced
from scatterfuncs.scripting.tracing import current
from scatterfuncs.scripting.trees import Pair


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The functions of these packages change nothing, apart from the `_WRITERS` and the iterators that they are given.
_SAFE = _words(
    "abc bisect builtins cmath collections contextlib contextvars copy dataclasses decimal enum fractions functools "
    "heapq importlib inspect itertools json logging numbers operator posixpath re string struct textwrap time types "
    "typing warnings"
)
# So do the methods of these packages' objects, or they put it back.
_SAFE_OBJECTS = _words(
    "contextvars decimal enum fractions functools inspect logging re string typing warnings"
)
_IMMUTABLE = (str, bytes, int, float, complex, tuple, frozenset, range, slice, type, types.MappingProxyType)
_READERS = _words(
    "copy count get index items keys values most_common total elements union intersection difference "
    "symmetric_difference issubset issuperset isdisjoint __contains__ __iter__ __len__"
)
_WRITERS = _words(
    "setitem delitem iadd iand iconcat imul ior isub ixor heapify heappop heappush heappushpop heapreplace insort "
    "insort_left insort_right setattr delattr __setattr__ __delattr__ update_wrapper"
)
_MESSAGES = ("debug", "info", "warn", "error", "exception", "critical", "fatal", "log")
_CALLING = (map, filter, sorted, min, max, functools.reduce, contextlib.contextmanager)
_TEXT = _words(
    "format join str repr ascii append extend strip lstrip rstrip dedent fill indent list tuple isinstance"
)
_OURS = (Traced, Pair, TypeOf, OpenShape, Counted, CountedIterator)


def is_message(callee: Any) -> bool:
    """Whether `callee` only prints, logs or warns."""
    is_logger = isinstance(receiver_of(callee), logging.Logger | logging.LoggerAdapter)
    if is_logger or (inspect.isroutine(callee) and package_of(callee) in ("logging", "warnings", "pprint")):
        return getattr(callee, "__name__", "").startswith((*_MESSAGES, "pp"))
    return callee is print


def call(meaning: Semantics, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    heap, name = current().heap, getattr(callee, "__name__", "")
    owner = receiver_of(callee)
    if hasattr(callee, "__objclass__") and owner is None and args:  # as in `list.append(items, x)`
        owner = args[0]
    if callee in (eval, exec, locals, globals, input) or (callee in (vars, dir) and not args):
        raise TypeError(f"a script cannot call {name}; name the variables that it needs")
    is_appended = isinstance(owner, list) and name in ("append", "extend") and not is_growing(args[0])
    if any(map(is_growing, [owner, *args])) and not is_appended and callee not in (isinstance, type):
        raise TypeError(
            f"a list whose length only a run knows takes append, len, a subscript, `for`, np.stack and "
            f"np.concatenate; got {name}"
        )
    if name not in _TEXT and not (inspect.isclass(callee) and issubclass(callee, BaseException)):
        meaning.require_known_text((owner if isinstance(owner, str) else None, args, kwargs))
    if name == "append" and id(owner) in current().list_reads:
        current().list_reads[id(owner)] -= 1
    for changed in _changed_by(callee, name, owner, args):
        heap.touch(changed)
    if callee in _CALLING or name == "sort" or package_of(callee) == itertools.__name__:
        args = [_interpreted(meaning, x) for x in args]
        kwargs = {key: _interpreted(meaning, x) for key, x in kwargs.items()}
    try:
        return run(callee, args, kwargs)
    except TypeError as error:
        if any(isinstance(x, _OURS) for x in args) and callee not in (len, iter, hash):
            raise Refusal(error) from error  # it might have taken a true array or number
        raise


def _changed_by(callee: Any, name: str, owner: Any, args: list[Any]) -> Iterator[Any]:
    if callee not in (isinstance, type, id, iter) and name not in ("append", "setitem"):
        yield from (
            x for x in args if isinstance(x, Iterator) and not type(x).__module__.startswith("scatterfuncs")
        )
    if name in _WRITERS:
        target = args[0] if owner is None else owner
        if "attr" in name or name == "update_wrapper":
            yield vars(target) if isinstance(getattr(target, "__dict__", None), dict) else target
        elif not isinstance(target, (Array, *_IMMUTABLE)):
            yield target
    elif isinstance(owner, CONTAINERS):
        yield from [owner] * (name not in _READERS)
    elif owner is None:
        if current().heap.is_tentative and package_of(callee) not in _SAFE:
            raise TypeError(
                f"{name_of(callee)} may change things in a way that a graph cannot follow; call it outside the loop "
                "or the branch"
            )
    elif not isinstance(owner, _IMMUTABLE) and package_of(callee) not in _SAFE_OBJECTS:
        # What a method does to an object that the script captured is found afterwards, unless that is an iterator.
        yield from [owner] * (current().heap.is_tentative or isinstance(owner, Iterator))


def _interpreted(meaning: Semantics, function: Any) -> Any:
    """A callback as the script would call it."""
    if not callable(function):
        return function
    return lambda *args, **kwargs: meaning.adopt(meaning.call(function, list(args), kwargs), None)


def run(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The result of a call that runs as it is. One that nothing else refers to is new, and not captured."""
    result, unshared = natively(callee, *args, **kwargs), object()
    if sys.getrefcount(result) != sys.getrefcount(unshared) or isinstance(result, _OURS):
        return result
    return wrapped(result) if getattr(result, "base", 0) is None else current().heap.created(result)
