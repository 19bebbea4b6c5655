"""Where a callable comes from, and what its users call it."""

from __future__ import annotations

import re
import sys
import types
from typing import Any


def receiver_of(callee: Any) -> Any:
    """The object that a method is bound to; None for any other callable."""
    owner = None if isinstance(callee, type) else getattr(callee, "__self__", None)
    # A function in C has its module there, or a record that pybind11 keeps.
    is_function = isinstance(owner, types.ModuleType) or type(owner).__name__.startswith(
        ("pybind11", "PyCapsule")
    )
    return None if is_function else owner


def package_of(value: Any) -> str:
    """The top-level package that defines a function, a method, a class or an object's class."""
    if (owner := receiver_of(value)) is not None:
        value = owner if isinstance(owner, type) else type(owner)
    if isinstance(value, types.BuiltinFunctionType) and value.__module__ is None:
        return "compiled"  # OpenCV's functions do not say where they are from
    module = getattr(getattr(value, "__objclass__", value), "__module__", None) or type(value).__module__
    return module.partition(".")[0].removeprefix("_")


def name_of(function: Any) -> str:
    """As a user would import it, such as `np.linalg.norm`, `np.add.at` or `scipy.stats.norm.cdf`."""
    own = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    if (owner := receiver_of(function)) is not None:
        path = f"{_public_path(owner) or name_of(type(owner))}.{function.__name__}"
    elif (path := _public_path(function) or "") == "":
        first, dot, rest = own.partition(".")
        outer = getattr(sys.modules.get(getattr(function, "__module__", None) or ""), first, None)
        path = f"{(outer and _public_path(outer)) or first}{dot}{rest}"
    return re.sub(r"^(builtins|__main__)\.", "", re.sub(r"^numpy\.", "np.", path))


def _public_path(value: Any) -> str | None:
    """Of the public modules that hold `value`, the shortest on the way to its own module is preferred."""
    own, module = getattr(value, "__name__", None), f"{getattr(value, '__module__', None) or ''}."
    found = [
        (name != own, not module.startswith(f"{path}."), path.count("."), f"{path}.{name}")
        for path, loaded in list(sys.modules.items())
        if "._" not in f".{path}"
        for name, held in list(getattr(loaded, "__dict__", {}).items())
        if held is value and (name == own or (module.startswith(f"{path}.") and not name.startswith("_")))
    ]
    return min(found)[-1] if found else None
