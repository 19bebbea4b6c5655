"""Objects of users' classes: making them, and reading and writing their attributes.

Their methods, properties and operators are translated like any helper.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from typing import Any

from scatterfuncs.numpy.stand_ins import stand_in_for
from scatterfuncs.scripting.callees import package_of
from scatterfuncs.scripting.failures import natively
from scatterfuncs.scripting.semantics import Semantics
from scatterfuncs.scripting.tracing import current


def _declared(owner: Any, name: str) -> Any:
    return next((vars(kind)[name] for kind in type(owner).__mro__ if name in vars(kind)), None)


def special_method(owner: Any, name: str) -> Any:
    """A method such as `__mul__`, if the class of `owner` defines it outside Python's own library and ours."""
    if (package := package_of(type(owner))) in sys.stdlib_module_names or (
        found := _declared(owner, name)
    ) is None:
        return None
    is_ours = package == "scatterfuncs" and not type(owner).__module__.startswith("scatterfuncs.libraries")
    return found if not is_ours and (inspect.isfunction(found) or stand_in_for(found)) else None


def attribute(meaning: Semantics, owner: Any, name: str) -> Any:
    found = _declared(owner, name)
    if isinstance(found, property) and inspect.isfunction(found.fget):
        return meaning.call(found.fget, [owner], {})
    if isinstance(found, functools.cached_property) and name not in vars(owner):
        value = meaning.call(found.func, [owner], {})
        current().heap.touch(vars(owner))
        vars(owner)[name] = value
    return natively(getattr, owner, name)


def set_attribute(meaning: Semantics, owner: Any, name: str, value: Any) -> None:
    if method := special_method(owner, "__setattr__"):
        meaning.call(method, [owner, name, value], {})
    elif isinstance(found := _declared(owner, name), property) and found.fset is not None:
        meaning.call(found.fset, [owner, value], {})
    else:
        meaning.call(type(owner).__setattr__, [owner, name, value], {})


def instance(meaning: Semantics, kind: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`kind(*args, **kwargs)`, for a class whose `__new__` or `__init__` is written in Python."""
    if inspect.isfunction(kind.__new__):
        made = meaning.call(kind.__new__, [kind, *args], kwargs)
    else:
        made = current().heap.created(natively(kind.__new__, kind, *args, **kwargs))
    if not isinstance(made, kind):
        return made
    code = getattr(kind.__init__, "__code__", None)
    if code and code.co_filename.startswith("<string") and hasattr(kind, "__dataclass_fields__"):
        _initialise_dataclass(meaning, made, args, kwargs)
    elif kind.__init__ is not object.__init__:
        meaning.call(kind.__init__, [made, *args], kwargs)
    return made


def _initialise_dataclass(meaning: Semantics, made: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    """The generated `__init__` has no source, so it runs on a blank object, and `__post_init__` is read after it."""
    later: list[list[Any]] = []
    blank = type("Blank", (), {"__post_init__": lambda _, *values: later.append([made, *values])})()
    natively(type(made).__init__, blank, *args, **kwargs)
    for name, value in vars(blank).items():
        object.__setattr__(made, name, value)
    for field in dataclasses.fields(made):
        is_given = any(getattr(made, field.name, None) is x for x in (*args, *kwargs.values()))
        if dataclasses.is_dataclass(field.default_factory) and not is_given:
            current().heap.created(getattr(made, field.name))
    for values in later:
        meaning.call(type(made).__post_init__, values, {})
