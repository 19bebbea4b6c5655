"""How an entry gets into the table, and what happens around each call of one.

An entry is a function whose positional parameters are the first of NumPy's. It needs none for `out` or a hint, and
any other argument that it lacks is refused unless it has NumPy's default. A parameter that is annotated `Array` is
converted to a tensor. A call with no operand that depends on the inputs runs in NumPy itself, unless the entry makes
a view or writes.
"""

from __future__ import annotations

import enum
import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from scatterfuncs.numpy.array import MEMBERS, TABLE, Array, TypeOf
from scatterfuncs.numpy.complex_array import Complex
from scatterfuncs.numpy.open_results import SETTLED
from scatterfuncs.numpy.promotion import IN_ENTRY, asarray, result_type, store
from scatterfuncs.scripting.joining import Items
from scatterfuncs.scripting.tracing import current
from scatterfuncs.scripting.trees import leaves, mapped

_Entry = TypeVar("_Entry", bound=Callable[..., Any])

NAMES: dict[str, str] = {}
"""Every supported name under `np.`, with the module of its entry. The manual's list is made from this."""

METHODS: list[str] = []
"""The supported methods and attributes of an array."""

HINTS: dict[str, tuple[Any, ...]] = {
    "device": ("cpu", None),
    "kind": (None, "quicksort", "mergesort", "heapsort", "stable", "introselect", "sort", "table"),
    "like": (None,),
    "overwrite_input": (True, False),
    "sorted": (True, False),
    "stable": (True, False, None),
    "subok": (True, False),
    "writeable": (True, False),  # a write through overlapping windows is refused in any case
}
"""The options that only tell NumPy how it may work, with their values. No entry has to take them."""

Views = bool | Callable[..., bool]


def is_known(value: Any) -> bool:
    """Whether nothing in `value` depends on the function's inputs."""
    return not any(isinstance(x, Items) or (isinstance(x, Array) and x.known is None) for x in leaves(value))


def unwrapped(x: Any) -> Any:
    """A known tensor as NumPy's own array or scalar."""
    if isinstance(x, Array):
        return x.known[()] if x.scalar else x.known  # type: ignore[index]
    return x.dtype if isinstance(x, TypeOf) else x


def wrapped(x: Any) -> Any:
    if isinstance(x, np.ndarray | np.generic) and x.dtype in (np.complex64, np.complex128):
        return Complex.holding(x)
    is_array = (
        isinstance(x, np.ndarray | np.generic) and x.dtype.kind not in "cOSUmM" and type(x) is not np.matrix
    )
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
    *aliases: str, name: str | None = None, method: bool = False, views: Views = False
) -> Callable[[_Entry], _Entry]:
    """Declare a function of `np`, by default under its own name without a trailing `_`.

    Args:
        aliases: Its other names. One that the installed NumPy lacks is left out.
        name: Its path under `np.`.
        method: Whether arrays have a method of this name that does the same.
        views: Whether it may make a view of an argument, or write one; or a function of the arguments that says so.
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


@functools.cache
def numpy_parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    """Empty for a function in C, which has no signature before NumPy 2.4."""
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def positional(parameters: Mapping[str, inspect.Parameter]) -> list[str]:
    return [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _changes_nothing(function: Any, option: str, value: Any) -> bool:
    theirs = numpy_parameters(function)
    if option == "optimize":  # the order in which einsum multiplies
        return function is np.einsum
    if theirs and option not in theirs:
        return False
    idle = [*HINTS.get(option, ()), *([theirs[option].default] if theirs else [])]
    return any(value is each or (type(value) is str and value == each) for each in idle)


def _dispatcher(
    path: str, function: Any, implementation: Callable[..., Any], views: Views
) -> Callable[..., Any]:
    signature = inspect.signature(implementation)
    parameters, own = signature.parameters, positional(signature.parameters)
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if len(own) < len(args) <= len(names := positional(numpy_parameters(function))):
            named = dict(zip(names[len(own) :], args[len(own) :], strict=False))
            if twice := named.keys() & kwargs.keys():
                raise TypeError(
                    f"np.{path} must be given `{min(twice)}` once; got it by position and by name"
                )
            args, kwargs = args[: len(own)], named | kwargs
        if isinstance(mode := kwargs.get("copy"), enum.Enum):  # as the array API's adapters spell it
            kwargs["copy"] = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}[mode.name]
        current().effects.has_open_results |= function in SETTLED
        out = single(kwargs.pop("out", None))
        if isinstance(out, Array) and "dtype" in parameters and not isinstance(function, np.ufunc):
            args, kwargs = _typed_for(out, own, args, kwargs)
        shares = views(*args, **kwargs) if callable(views) else views
        typed_by_tensor = any(
            isinstance(x, TypeOf) and x.tensor.known is None for x in (*args, *kwargs.values())
        )
        if not (shares or typed_by_tensor) and is_known((args, kwargs)):
            result = in_numpy(SETTLED.get(function, function), *args, **kwargs)
        else:
            for option in sorted(kwargs.keys() - parameters.keys()):
                if _changes_nothing(function, option, kwargs[option]):
                    del kwargs[option]
                elif not takes_all:
                    raise TypeError(
                        f"np.{path} is not supported with `{option}` as {kwargs[option]!r}; it takes "
                        + ", ".join(parameters)
                    )
            result = _run(path, signature, implementation, args, kwargs)
            if not shares:
                result = mapped(lambda x: _fresh_copy(x, (args, kwargs)), result)
        return result if out is None else store(out, result)

    dispatch.__wrapped__ = implementation  # type: ignore[attr-defined]
    return dispatch


def single(out: Any) -> Any:
    """An `out` argument, which may be a tuple."""
    if isinstance(out, tuple) and len(out) != 1:
        raise TypeError(f"out must be one array; got {len(out)}")
    return out[0] if isinstance(out, tuple) else out


def _typed_for(out: Array, names: list[str], args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The arguments with the `dtype` that NumPy takes if it is given none: one that holds the operands and `out`."""
    at = names.index("dtype") if "dtype" in names else len(args)
    if (args[at] if at < len(args) else kwargs.get("dtype")) is not None:
        return args, kwargs
    operands = args[: 1 + (names[0] == "ufunc")] if names else args
    dtype = result_type(out, *(asarray(x) for x in leaves(operands) if isinstance(x, Array | np.ndarray)))
    return (
        ((*args[:at], dtype, *args[at + 1 :]), kwargs)
        if at < len(args)
        else (args, kwargs | {"dtype": dtype})
    )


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
