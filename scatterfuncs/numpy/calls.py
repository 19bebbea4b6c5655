"""What a call in a user's script runs: a stand-in, an entry of the table, a helper's source, or the callee as it is."""

from __future__ import annotations

import contextlib
import dataclasses
import dis
import functools
import inspect
import operator
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from scatterfuncs.errors import ScriptError
from scatterfuncs.numpy import objects, standard_library
from scatterfuncs.numpy.array import TABLE, Array, TypeOf, entry_for, for_user, is_complex_type, unsupported
from scatterfuncs.numpy.captures import RANDOM_STATES, Snapshot, is_library, reach
from scatterfuncs.numpy.complex_array import Complex
from scatterfuncs.numpy.promotion import asarray, assignable, operand, result_type
from scatterfuncs.numpy.python_functions import FUNCTIONS, needs_stand_in
from scatterfuncs.numpy.stand_ins import declared, running, stand_in_for
from scatterfuncs.numpy.state import is_written
from scatterfuncs.numpy.table import is_known, unwrapped, wrapped
from scatterfuncs.scripting.callees import name_of, package_of, receiver_of
from scatterfuncs.scripting.failures import PASS_THE_STATE, Refusal, natively
from scatterfuncs.scripting.generators import Generator
from scatterfuncs.scripting.memory import CONTAINERS
from scatterfuncs.scripting.scopes import created_arguments, signature_of
from scatterfuncs.scripting.semantics import Counted, CountedIterator, Semantics
from scatterfuncs.scripting.source import nested_code, source_of
from scatterfuncs.scripting.statements import Closure, run_function
from scatterfuncs.scripting.tensors import Traced
from scatterfuncs.scripting.tracing import NodeRefused, current
from scatterfuncs.scripting.trees import is_complex, leaves, mapped

_NUMERICAL = ("numpy", "ml_dtypes", "math", "statistics", "random")
_SEEDED: tuple[Any, ...] = (
    np.random.default_rng,
    np.random.RandomState,
    np.random.SeedSequence,
    random.Random,
)
_SEEDED += (np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64)
_SHARED_GENERATORS = [vars(module)["random"].__self__ for module in (np.random, random)]
_OF_TYPES = (np.finfo, np.iinfo, np.can_cast, np.result_type, np.promote_types)
_CACHED = type(functools.cache(len))
_IMMUTABLE = (tuple, frozenset, np.generic, np.dtype, np.ufunc, types.ModuleType, type)


def call(meaning: Semantics, home: str, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`home` is the package of the script that is being translated."""
    if standard_library.is_message(callee):
        return None
    if (replaced := _replaced(home, callee, args, kwargs)) is not None:
        with running(replaced[0]):
            return meaning.call(*replaced, kwargs)
    if (plain := _plain(callee, args, kwargs)) is not None:
        return meaning.call(*plain, kwargs)
    package = package_of(callee)
    if isinstance(callee, Closure) or (package == "scatterfuncs" and not _is_stand_in_code(callee)):
        return callee(*args, **kwargs)
    if getattr(callee, "__hash__", None) and callee in FUNCTIONS and needs_stand_in(callee, (args, kwargs)):
        return FUNCTIONS[callee](*args, **kwargs)
    if package in _NUMERICAL or isinstance(callee, np.ufunc):
        return _numerical(callee, args, kwargs)
    if package in sys.stdlib_module_names:
        return standard_library.call(meaning, callee, args, kwargs)
    if inspect.ismethod(callee):
        return meaning.call(callee.__func__, [callee.__self__, *args], kwargs)
    if method := objects.special_method(callee, "__call__"):
        return meaning.call(method, [callee, *args], kwargs)
    if inspect.isclass(callee) and issubclass(callee, BaseException):
        return natively(callee, *args, **kwargs)
    if inspect.isclass(callee) and any(map(inspect.isfunction, (callee.__new__, callee.__init__))):
        return objects.instance(meaning, callee, args, kwargs)
    if _has_source(callee):
        return _helper(meaning, home, callee, args, kwargs)
    if inspect.isfunction(callee):
        return _without_source(home, callee, args, kwargs)
    owner = callee if inspect.isclass(callee) else type(receiver_of(callee))
    if issubclass(owner, (tuple, *CONTAINERS)) or inspect.ismethodwrapper(callee):
        return standard_library.call(
            meaning, callee, args, kwargs
        )  # inherited from one of Python's own classes
    return _compiled(callee, args, kwargs)


def _is_stand_in_code(callee: Any) -> bool:
    return str(getattr(callee, "__module__", "")).startswith("scatterfuncs.libraries")


def _replaced(
    home: str, callee: Any, args: list[Any], kwargs: dict[str, Any]
) -> tuple[Any, list[Any]] | None:
    """The stand-in and its arguments, if there is one and the call has a tensor."""
    declared()
    if (owner := receiver_of(callee)) is not None:
        callee, args = (
            getattr(callee, "__func__", getattr(type(owner), callee.__name__, None)),
            [owner, *args],
        )
    stand_in = stand_in_for(callee)
    has_tensor = stand_in is not None and any(_is_unknown(x) for x, _ in reach((args, kwargs), home))
    return (stand_in, args) if has_tensor else None


def _plain(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Any]] | None:
    """The function that a well-known wrapper would call, and its arguments."""
    if package_of(type(callee)) == "numba" and hasattr(callee, "py_func"):
        return callee.py_func, args
    if isinstance(callee, _CACHED) and not is_known((args, kwargs)):
        return callee.__wrapped__, args
    if inspect.isfunction(callee) and hasattr(callee, "dispatch") and hasattr(callee, "registry") and args:
        return callee.dispatch(natively(getattr, args[0], "__class__")), args
    return None


def _is_unknown(value: Any) -> bool:
    """Whether `value` means something only to translated code."""
    if isinstance(value, Traced):
        return not isinstance(value.buffer.content, np.ndarray) or value.known is None
    return isinstance(value, Closure | Generator | Counted | CountedIterator)


def _has_source(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    try:
        source_of(function)
    except ScriptError:
        return False
    return True


@dataclasses.dataclass
class _Reach:
    """What a function and its arguments lead to."""

    needs_translating: bool = False
    has_arrays: bool = False
    can_change: bool = False

    @classmethod
    def of(cls, roots: Any, home: str) -> _Reach:
        found = cls()
        for value, _ in reach(roots, home):
            is_random = callable(value) and any(value is each for each in _SEEDED)
            if (
                _is_unknown(value)
                or is_random
                or is_written(value)
                or isinstance(value, (Iterator, *RANDOM_STATES))
            ):
                return cls(needs_translating=True)
            found.has_arrays |= isinstance(value, Traced)
            if inspect.isfunction(value):
                found.can_change |= not is_library(value, home) and _assigns_outside(value.__code__)
            else:
                is_constant = isinstance(value, (Traced, *_IMMUTABLE)) or inspect.isroutine(value)
                found.can_change |= not (is_constant or type(value) is object)
        return found


@functools.lru_cache(1024)
def _assigns_outside(code: types.CodeType) -> bool:
    """Whether the code may assign a global, or an attribute of a module or a class."""
    return any(
        i.opname in ("STORE_GLOBAL", "STORE_ATTR")
        for each in nested_code(code)
        for i in dis.get_instructions(each)
    )


def _helper(meaning: Semantics, home: str, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A helper that is given no tensor may run as it is, unless what it changes must be followed or undone."""
    tracer, roots = current(), [*args, *kwargs.values(), function]
    found, is_foreign = _Reach.of(roots, home), is_library(function, home)
    translated = functools.partial(interpret, meaning, function, args, kwargs, is_users=not is_foreign)
    if found.needs_translating or (tracer.heap.is_tentative and found.can_change):
        return translated()
    if not (tracer.heap.is_tentative or found.has_arrays) and (is_foreign or not found.can_change):
        return standard_library.run(function, args, kwargs)
    if package_of(function) != "scipy":  # which changes nothing, and is mostly compiled
        with contextlib.suppress(Refusal, NodeRefused), tracer.attempt(in_python_alone=True):
            return translated()
    return _watched(home, function, args, kwargs, on_copies if found.has_arrays else natively)


def _watched(home: str, function: Any, args: list[Any], kwargs: dict[str, Any], run: Any) -> Any:
    """Run a function as it is. The graph holds captured arrays and not copies, so it must not write one."""
    arrays = [x for x, _ in reach((args, kwargs, function), home) if id(x) in current().adopted]
    before, result = Snapshot(arrays, home, contents=True), run(function, *args, **kwargs)
    if not before.is_current():
        raise Refusal(
            f"{name_of(function)} writes a captured array, and cannot be translated. {PASS_THE_STATE}"
        )
    return result


def _without_source(home: str, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Such as a named tuple's `__new__`. It runs as it is, and a tensor acts there as an array would."""
    if current().heap.is_tentative and callee.__name__ not in ("__new__", "__init__", "__eq__", "__repr__"):
        source_of(callee)  # which says why it cannot be read
    return _watched(home, callee, args, kwargs, lambda f, *a, **k: standard_library.run(f, list(a), k))


def _compiled(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    owner = receiver_of(callee)
    if not is_known((args, kwargs)):
        raise unsupported(callee)
    if current().heap.is_tentative and not isinstance(owner, (types.NoneType, np.ndarray, *_IMMUTABLE)):
        current().heap.touch(owner)
    return on_copies(callee, *args, **kwargs)


def interpret(
    meaning: Semantics, function: Any, args: list[Any], kwargs: dict[str, Any], *, is_users: bool
) -> Any:
    """Run a helper's source in place."""
    signature = signature_of(
        source_of(function).definition, function.__defaults__ or (), function.__kwdefaults__ or {}
    )
    bound = natively(signature.bind, *args, **kwargs)
    given = set(bound.arguments)
    bound.apply_defaults()
    arguments = {
        name: meaning.adopt(value, None if name in given else name)
        for name, value in created_arguments(bound).items()
    }
    return run_function(function, arguments, meaning, is_users=is_users)


def _numerical(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    owner = receiver_of(callee)
    is_unseeded = any(callee is each for each in _SEEDED) and [*args, *kwargs.values(), None][0] is None
    if is_unseeded or any(owner is shared for shared in _SHARED_GENERATORS) or callee is random.SystemRandom:
        raise TypeError(
            f"random numbers, as from {callee.__name__}, are not supported unless the script seeds their generator; "
            "pass them in as an input"
        )
    if isinstance(owner, RANDOM_STATES):
        current().heap.touch(owner)
    if isinstance(callee, np.vectorize):
        return TABLE[np.vectorize.__call__](callee, *args, **kwargs)
    if callee in _OF_TYPES and any(is_complex(x) or is_complex_type(x) for x in args):
        return natively(
            callee, *(unwrapped(x.dtype if isinstance(x, Array | Complex) else x) for x in args), **kwargs
        )
    if callee is np.result_type:
        return result_type(
            *(asarray(np.zeros((), unwrapped(x))) if _is_type(x) else operand(x) for x in args)
        )
    if callee in _OF_TYPES:
        return natively(callee, *(x.type if isinstance(x, Array) else unwrapped(x) for x in args), **kwargs)
    if callee in TABLE or (isinstance(owner, np.ufunc) and owner in TABLE):
        return for_user(callee, entry_for(callee), *args, **kwargs)
    if is_known((args, kwargs)):
        return current().heap.created(on_copies(callee, *args, **kwargs))
    if is_complex_type(callee) and len(args) == 1:
        return for_user(np.array, TABLE[np.array], args[0], callee)[()]
    if inspect.isclass(callee) and issubclass(callee, np.generic):
        return Array(assignable(asarray(args[0]), Array(np.zeros((), callee))).content)
    raise unsupported(callee)


def _is_type(x: Any) -> bool:
    return isinstance(x, type | str | np.dtype | TypeOf)


def on_copies(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a function that is not in the table on known arrays, which it may write or take views of."""
    arrays = {id(x): x for x in leaves((args, kwargs)) if isinstance(x, Array) and not x.scalar}
    has_pairs = any(isinstance(x, Complex) for x in leaves((args, kwargs), split=False))
    copies = {key: np.array(x.known) for key, x in arrays.items()}
    if any(isinstance(x, Array | TypeOf) for x in leaves((args, kwargs))):
        args, kwargs = mapped(lambda x: copies[id(x)] if id(x) in copies else unwrapped(x), (args, kwargs))
    returned = natively(function, *args, **kwargs)
    for key, x in arrays.items():
        if copies[key].tobytes() != x.known.tobytes():  # type: ignore[union-attr]
            x.write(Array(copies[key].copy()))

    def adopt(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return wrapped(value)
        tensor = wrapped(value)
        for key, x in arrays.items():
            # A view of a complex argument is read-only, as that argument is.
            if isinstance(tensor, Array | Complex) and (
                np.may_share_memory(value, copies[key]) or (has_pairs and not value.flags.writeable)
            ):
                mapped(operator.methodcaller("may_overlap", x), tensor)
        return tensor

    return mapped(adopt, returned) if any(isinstance(x, np.ndarray) for x in leaves(returned)) else returned
