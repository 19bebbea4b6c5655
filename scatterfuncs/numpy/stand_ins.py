"""`implements`: Python functions that stand in for others in scripts."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from scatterfuncs.scripting.failures import Refusal
from scatterfuncs.scripting.tracing import current

_Function = TypeVar("_Function", bound=Callable[..., Any])

LIBRARIES = {
    "cv2": "scatterfuncs.libraries.opencv",
    "scipy": "scatterfuncs.libraries.scipy",
}
"""For each module that we have stand-ins for, our module that declares them once that one has been imported."""

_STAND_INS: dict[int, tuple[Any, list[Callable[..., Any]]]] = {}


def implements(function: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Declare a Python function that stands in for `function` wherever a script gives that one a tensor.

    The decorated function is written as a script's helper is, and takes the same arguments as `function`. A later
    one replaces an earlier one, ours too. If it calls `function`, it gets the one that it replaced. To refuse a
    call, it raises `NotImplementedError`, which no script can catch.

    Args:
        function: Anything that can be called: a function in Python or C, a ufunc, a class or a method of a class.

    Example:
        >>> @sf.implements(np.i0)
        ... def bessel_near_zero(x):
        ...     return 1 + x**2 / 4 + x**4 / 64
        >>> @sf.script()
        ... def f(x):
        ...     return np.i0(x)
        >>> float(f(np.array(0.0)))
        1.0
    """
    if not callable(function):
        raise TypeError(f"function must be a function, a method or a class; got {function!r}")
    function = (
        getattr(function, "__func__", function)
        if isinstance(getattr(function, "__self__", 0), type)
        else function
    )

    def declare(stand_in: _Function) -> _Function:
        if not callable(stand_in):
            raise TypeError(f"implements must decorate a function; got {stand_in!r}")
        stand_ins = _STAND_INS.setdefault(id(function), (function, []))[1]
        # Ours load late, and must not replace a user's that was declared before them.
        is_ours = getattr(stand_in, "__module__", "").startswith("scatterfuncs.")
        stand_ins.insert(0 if is_ours else len(stand_ins), stand_in)
        return stand_in

    return declare


def declared() -> list[Callable[..., Any]]:
    """All stand-ins, with ours for the libraries that have been imported by now."""
    for module in [module for module in LIBRARIES if module in sys.modules]:
        importlib.import_module(LIBRARIES[module])
    return [stand_in for _, stand_ins in _STAND_INS.values() for stand_in in stand_ins]


def stand_in_for(function: Any) -> Callable[..., Any] | None:
    """The latest one that is not running."""
    _, stand_ins = _STAND_INS.get(id(function), (None, []))
    return next((each for each in reversed(stand_ins) if each not in current().stand_ins), None)


@contextlib.contextmanager
def running(stand_in: Callable[..., Any]) -> Iterator[None]:
    current().stand_ins.append(stand_in)
    try:
        yield
    except (NotImplementedError, TypeError) as error:  # the function itself might have taken these arguments
        raise Refusal(error) from error
    finally:
        current().stand_ins.pop()
