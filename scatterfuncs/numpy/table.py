"""How an entry gets into the table, and what happens around each call of one.

An entry is a function with NumPy's signature. A parameter that is annotated `Array` is converted to a tensor. A call
with no operand that depends on the inputs runs in NumPy itself, unless the entry makes a view or writes.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from scatterfuncs.numpy.array import MEMBERS, TABLE, Array, TypeOf
from scatterfuncs.numpy.promotion import IN_ENTRY, asarray, store
from scatterfuncs.scripting.joining import Items
from scatterfuncs.scripting.tracing import current

_Entry = TypeVar("_Entry", bound=Callable[..., Any])

NAMES: dict[str, str] = {}
"""Every supported name under `np.`, with the module of its entry. The manual's list is made from this."""

METHODS: list[str] = []
"""The supported methods and attributes of an array."""

_MEMORY_OPTIONS = {
    "order": ("C", "K", "A", None),
    "subok": (True, False),
    "like": (None,),
    "device": ("cpu", None),
}


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple | slice):
        parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
        for item in value.values() if isinstance(value, dict) else parts:
            yield from leaves(item)
    else:
        yield value


def is_known(value: Any) -> bool:
    """Whether nothing in `value` depends on the function's inputs."""
    return not any(isinstance(x, Items) or (isinstance(x, Array) and x.known is None) for x in leaves(value))


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `function` applied to each of its leaves."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(mapped(function, item) for item in value)
    return function(value)


def unwrapped(x: Any) -> Any:
    """A known tensor as NumPy's own array or scalar."""
    if isinstance(x, Array):
        return x.known[()] if x.scalar else x.known  # type: ignore[index]
    return x.dtype if isinstance(x, TypeOf) else x


def wrapped(x: Any) -> Any:
    is_array = isinstance(x, np.ndarray | np.generic) and x.dtype.kind not in "cOSUmM"
    return (
        Array(np.asarray(x), scalar=isinstance(x, np.generic), ordered=x.flags.c_contiguous)
        if is_array
        else x
    )


def in_numpy(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run a function that writes none of its arguments."""
    with np.errstate(all="ignore"):
        results = mapped(wrapped, function(*mapped(unwrapped, args), **mapped(unwrapped, kwargs)))
    return current().heap.created(results) if isinstance(results, list) else results


def entry(
    *aliases: str, name: str | None = None, method: bool = False, views: bool = False
) -> Callable[[_Entry], _Entry]:
    """Declare a function of `np`, by default under its own name without a trailing `_`.

    Args:
        aliases: Its other names. One that the installed NumPy lacks is left out.
        name: Its path under `np.`.
        method: Whether arrays have a method of this name that does the same.
        views: Whether it may make a view of an argument, or write one.
    """

    def declare(implementation: _Entry) -> _Entry:
        own = name or implementation.__name__.rstrip("_")
        module = getattr(implementation, "func", implementation).__module__  # a partial's own is functools
        for path in (own, *aliases):
            NAMES[path] = module.rpartition(".")[2]
            if (function := find(path)) is not None:
                TABLE[function] = _dispatcher(path, function, implementation, views)
        if method:
            member(own)(lambda x: functools.partial(TABLE[find(own)], x))
        return implementation

    return declare


def member(name: str) -> Callable[[Callable[[Array], Any]], None]:
    """Declare an attribute or a method of an array."""

    def declare(getter: Callable[[Array], Any]) -> None:
        MEMBERS[name] = getter
        METHODS.append(name)

    return declare


def find(path: str) -> Any:
    try:
        return operator.attrgetter(path)(np)
    except AttributeError:
        return None


def _dispatcher(
    path: str, function: Any, implementation: Callable[..., Any], views: bool
) -> Callable[..., Any]:
    signature = inspect.signature(implementation)
    parameters = signature.parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        for option, value in list(kwargs.items()):
            if (
                option not in parameters
                and not isinstance(value, Array)
                and value in _MEMORY_OPTIONS.get(option, ())
            ):
                del kwargs[option]
        out = None if "out" in parameters else kwargs.pop("out", None)
        typed_by_tensor = any(
            isinstance(x, TypeOf) and x.tensor.known is None for x in (*args, *kwargs.values())
        )
        if not (views or typed_by_tensor or kwargs.get("out") is not None) and is_known((args, kwargs)):
            result = in_numpy(function, *args, **kwargs)
        else:
            if not takes_all and (unknown := kwargs.keys() - parameters.keys()):
                raise TypeError(
                    f"np.{path} is not supported with `{min(unknown)}`; it takes {', '.join(parameters)}"
                )
            result = _run(path, signature, implementation, args, kwargs)
            if not views and "out" not in parameters:
                result = mapped(lambda x: _fresh_copy(x, (args, kwargs)), result)
        return result if out is None else store(out[0] if isinstance(out, tuple) else out, result)

    return dispatch


def _run(
    path: str, signature: inspect.Signature, implementation: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"np.{path} takes {', '.join(signature.parameters)} here: {error}") from None
    token = IN_ENTRY.set(True)
    try:
        for name, value in bound.arguments.items():
            if value is not None and signature.parameters[name].annotation in ("Array", "Array | None"):
                bound.arguments[name] = asarray(value)
        return implementation(*bound.args, **bound.kwargs)
    finally:
        IN_ENTRY.reset(token)


def _fresh_copy(result: Any, arguments: Any) -> Any:
    """A result with memory of its own, even if the entry had nothing to compute or took a view."""
    if not isinstance(result, Array):
        return result
    ordered = result.ordered and all(x.ordered for x in leaves(arguments) if isinstance(x, Array))
    return Array(result.content, weak=result.weak, scalar=result.scalar, ordered=ordered)
