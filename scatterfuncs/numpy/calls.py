"""What a call in a user's script runs: an entry of the table, a helper's source, or the callee as it is."""

from __future__ import annotations

import functools
import inspect
import random
import sys
import sysconfig
import types
from typing import Any

import numpy as np

from scatterfuncs.errors import ScriptError
from scatterfuncs.numpy.array import TABLE, Array, TypeOf, entry_for
from scatterfuncs.numpy.promotion import asarray, assignable, operand, result_type
from scatterfuncs.numpy.python_functions import FUNCTIONS, needs_stand_in
from scatterfuncs.numpy.table import is_known, leaves, mapped, unwrapped, wrapped
from scatterfuncs.scripting.joining import Items, is_growing
from scatterfuncs.scripting.memory import Frame
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.source import environment, source_of
from scatterfuncs.scripting.statements import Closure, run_body
from scatterfuncs.scripting.tracing import current

_NUMERICAL = ("numpy", "scipy", "ml_dtypes", "math", "statistics", "random")
_WRITERS = {
    "append",
    "extend",
    "insert",
    "pop",
    "popitem",
    "remove",
    "clear",
    "sort",
    "reverse",
    "update",
    "setdefault",
}
_WRITERS |= {"add", "discard", "__setitem__", "__delitem__"}
_STATELESS = (type(None), types.ModuleType, type, str, int, float, tuple, slice, frozenset)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_SHARED_GENERATORS = [vars(module)["random"].__self__ for module in (np.random, random)]
_OF_TYPES = (np.finfo, np.iinfo, np.can_cast, np.result_type, np.promote_types)
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


def _package(callee: Any) -> str:
    owner = None if inspect.isclass(callee) else getattr(callee, "__self__", None)
    is_method = owner is not None and not isinstance(owner, types.ModuleType)
    module = (
        type(owner).__module__
        if is_method
        else getattr(callee, "__module__", None) or type(callee).__module__
    )
    return module.partition(".")[0].removeprefix("_")


def call(meaning: Semantics, home: str, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`home` is the package of the script that is being translated."""
    package, arguments = _package(callee), (args, kwargs)
    if isinstance(callee, Closure) or package == "scatterfuncs":
        return callee(*args, **kwargs)
    if getattr(callee, "__hash__", None) and callee in FUNCTIONS and needs_stand_in(callee, arguments):
        return FUNCTIONS[callee](*args, **kwargs)
    if package in _NUMERICAL:
        return _numerical(callee, args, kwargs)
    if package in sys.stdlib_module_names:
        return _standard(meaning, callee, args, kwargs)
    if inspect.ismethod(callee):
        return meaning.call(callee.__func__, [callee.__self__, *args], kwargs)
    if inspect.isclass(callee) and _has_source(callee.__init__) and callee.__new__ is object.__new__:
        instance = object.__new__(callee)
        current().heap.created(getattr(instance, "__dict__", {}))
        meaning.call(callee.__init__, [instance, *args], kwargs)
        return instance
    if not inspect.isclass(callee) and inspect.isfunction(type(callee).__call__):
        return meaning.call(type(callee).__call__, [callee, *args], kwargs)
    heap, has_tensors = (
        current().heap,
        any(isinstance(x, Array | Items | Closure) for x in _reachable(arguments)),
    )
    # A helper that only sees Python values runs as it is, unless its writes might have to be undone.
    if _has_source(callee) and (has_tensors or heap.is_tentative or heap.has_changed_outside):
        is_foreign = package != home and callee.__code__.co_filename.startswith(_INSTALLED)
        return interpret(meaning, callee, args, kwargs, blames_caller=is_foreign)
    return callee(*args, **kwargs)


def _reachable(arguments: Any) -> list[Any]:
    """The arguments' leaves, and those of the attributes of any object that the script made."""
    heap = current().heap
    found = list(leaves(arguments))
    return found + [
        x for each in found if heap.born(own := getattr(each, "__dict__", None)) for x in leaves(own)
    ]


def _has_source(function: Any) -> bool:
    if not inspect.isfunction(function) or inspect.isgeneratorfunction(function):
        return False
    try:
        source_of(function)
    except ScriptError:
        return False
    return True


def interpret(
    meaning: Semantics,
    function: types.FunctionType,
    args: list[Any],
    kwargs: dict[str, Any],
    *,
    blames_caller: bool,
) -> Any:
    """Run a helper's source in place."""
    source = source_of(function)
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    frame = Frame(
        {
            name: meaning.adopt(
                value, name if name not in kwargs and not any(value is x for x in args) else None
            )
            for name, value in bound.arguments.items()
        }
    )
    return run_body(
        None if blames_caller else source, source.definition, environment(function), frame, meaning
    )


def _numerical(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    owner = getattr(callee, "__self__", None)
    is_unseeded = any(owner is shared for shared in _SHARED_GENERATORS)
    if isinstance(owner, _GENERATORS) and (is_unseeded or current().heap.is_tentative):
        raise TypeError(
            f"random numbers, as from {callee.__name__}, are not supported; pass them in as an input"
        )
    if callee is np.result_type:
        return result_type(
            *(asarray(np.zeros((), unwrapped(x))) if _is_type(x) else operand(x) for x in args),
        )
    if callee in _OF_TYPES:
        return callee(*(x.type if isinstance(x, Array) else unwrapped(x) for x in args), **kwargs)
    if callee in TABLE or (isinstance(owner, np.ufunc) and owner in TABLE):
        return entry_for(callee)(*args, **kwargs)
    if is_known((args, kwargs)):
        return on_copies(callee, *args, **kwargs)
    if inspect.isclass(callee) and issubclass(callee, np.generic):
        return Array(assignable(asarray(args[0]), Array(np.zeros((), callee))).content)
    return entry_for(callee)(*args, **kwargs)  # which refuses it


def _is_type(x: Any) -> bool:
    return isinstance(x, type | str | np.dtype | TypeOf)


def on_copies(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a function that is not in the table on known arrays, which it may write or take views of."""
    arrays = {id(x): x for x in leaves((args, kwargs)) if isinstance(x, Array) and not x.scalar}
    copies = {key: np.array(x.known) for key, x in arrays.items()}
    args, kwargs = mapped(lambda x: copies[id(x)] if id(x) in copies else unwrapped(x), (args, kwargs))
    returned = function(*args, **kwargs)
    for key, x in arrays.items():
        if copies[key].tobytes() != x.known.tobytes():  # type: ignore[union-attr]
            x.write(Array(copies[key].copy()))

    def adopt(value: Any) -> Any:
        tensor = wrapped(value)
        for key, x in arrays.items():
            if (
                isinstance(value, np.ndarray)
                and isinstance(tensor, Array)
                and np.may_share_memory(value, copies[key])
            ):
                tensor.may_overlap(x)
        return tensor

    return mapped(adopt, returned)


def _standard(meaning: Semantics, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Python's own functions and the methods of its containers, which take tensors like any other object."""
    heap, owner, name = current().heap, getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    is_method = isinstance(owner, list | dict | set)
    if any(map(is_growing, [owner, *args])) and not (
        is_method and name in ("append", "extend") and not is_growing(args[0])
    ):
        raise TypeError(
            f"a list whose length only a run knows takes append, len, a subscript, `for`, np.stack and "
            f"np.concatenate; got {name}"
        )
    if callee is next and isinstance(args[0], list):  # a generator expression, which is evaluated at once
        args = [iter(args[0]), *args[1:]]
    elif heap.is_tentative and (
        callee is next or (not (is_method or isinstance(owner, _STATELESS)) and callee is not super)
    ):
        raise TypeError(
            f"{name} changes an object in a way that a graph cannot follow; call it outside the loop or the branch"
        )
    if callee in (map, filter, functools.reduce) and args[0] is not None:
        args = [
            lambda *items, function=args[0]: meaning.adopt(meaning.call(function, list(items), {}), None),
            *args[1:],
        ]
    if is_method and name in _WRITERS:
        heap.touch(owner)
    elif _package(callee) in ("heapq", "bisect", "operator") and args and isinstance(args[0], list | dict):
        heap.touch(args[0])
    if callee is setattr:
        heap.touch(vars(args[0]))
    result = callee(*args, **kwargs)
    is_new = callee in (list, dict, set, sorted) or (is_method and name == "copy")
    return heap.created(result) if is_new else result
