"""All that a function can reach from outside its own variables, and whether any of it has changed."""

from __future__ import annotations

import functools
import gc
import operator
import random
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from scatterfuncs.scripting.source import nested_code
from scatterfuncs.scripting.trees import Pair

RANDOM_STATES = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib"))
_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes, range, types.CodeType])
# Their objects are large webs, and hold nothing that a script computes with.
_OPAQUE = frozenset(
    ["abc", "logging", "numba", "onnx", "onnx_ir", "onnxruntime", "onnxscript", "scatterfuncs", "typing"]
)
_MADE_ON_DEMAND = ("__annotat", "__slotnames__")
_MISSING = object()


def is_library(definition: Any, home: str) -> bool:
    """Whether a function, a class or a module is installed code. `home` is the package of the script."""
    if isinstance(definition, types.FunctionType):
        module, file = definition.__globals__.get("__name__", ""), definition.__code__.co_filename
    else:
        module = definition.__name__ if isinstance(definition, types.ModuleType) else definition.__module__
        file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = str(module).partition(".")[0]
    is_installed = file.startswith((*_INSTALLED, "<frozen")) or (
        not file and package in sys.stdlib_module_names
    )
    return package != home and (is_installed or package == "scatterfuncs")


def reach(roots: Iterable[Any], home: str) -> Iterator[tuple[Any, list[Any]]]:
    """Each object that `roots` lead to, with its parts. The globals of a library are taken to be constant."""
    waiting, seen = list(roots)[::-1], {}
    while waiting:
        if type(value := waiting.pop()) not in _ATOMS and id(value) not in seen:
            seen[id(value)] = value
            yield value, (found := parts(value, home))
            waiting += reversed(found)


def parts(value: Any, home: str) -> list[Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return [*dict.keys(value), *dict.values(value)]
    if kind in (list, tuple):
        return list(value)
    if issubclass(kind, Pair):
        return [value.re, value.im]
    if kind is types.FunctionType:
        own = [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            *vars(value).values(),
            *(value.__closure__ or ()),
        ]
        return own if is_library(value, home) else own + _named(value.__globals__, _names(value.__code__))
    if issubclass(kind, type):
        own = [part for name, part in vars(value).items() if not name.startswith(_MADE_ON_DEMAND)]
        return [] if is_library(value, home) else [*own, *value.__bases__]
    if issubclass(kind, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    module = str(kind.__module__)
    if module.partition(".")[0] in _OPAQUE and not module.startswith("scatterfuncs.libraries"):
        # A script and a Numba function lead on to the function that they were made from.
        attributes = getattr(value, "__dict__", {})
        return [attributes[name] for name in ("python_function", "py_func") if name in attributes]
    if issubclass(kind, types.ModuleType):
        return (
            []
            if is_library(value, home)
            else [x for name, x in vars(value).items() if not name.startswith("__")]
        )
    if issubclass(kind, (Iterator, *RANDOM_STATES)):
        return []
    return [getattr(value, "__dict__", None), *gc.get_referents(value)]


@functools.lru_cache(1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code may read, also by `getattr`."""
    names = (name for each in nested_code(code) for name in (*each.co_names, *each.co_consts))
    return tuple(dict.fromkeys(name for name in names if isinstance(name, str) and len(name) < 100))


def _named(variables: dict[str, Any], names: tuple[str, ...]) -> list[Any]:
    """What the names mean among `variables`, in the modules that they lead to, and in those that they import."""
    found: list[Any] = []
    spaces = [variables, *(vars(sys.modules[name]) for name in names if sys.modules.get(name))]
    for space in spaces:
        own = [space.get(name, _MISSING) for name in names]
        found += [x.__name__ if type(x) is types.ModuleType else x for x in own]
        modules = {id(x): vars(x) for x in own if type(x) is types.ModuleType}
        spaces += [each for each in modules.values() if not any(each is other for other in spaces)]
    return found


class Snapshot:
    """The state of all that `roots` lead to. With `contents`, it holds a copy of each array too."""

    def __init__(self, roots: Sequence[Any], home: str, *, contents: bool) -> None:
        self.roots, self.home, self.objects = roots, home, list(reach(roots, home))
        arrays = [x for x, _ in self.objects if contents and isinstance(x, np.ndarray) and x.dtype != object]
        self._arrays = [(x, x.shape, x.dtype, bytearray(_bytes(x))) for x in arrays]
        self.is_complete = not any(
            hasattr(type(x), "__array__") and not isinstance(x, np.ndarray | np.generic)
            for x, _ in self.objects
        )
        """False if another library's tensor was reached, whose elements may change unseen."""

    def is_current(self) -> bool:
        for value, old in self.objects:
            if len(new := parts(value, self.home)) != len(old) or not all(map(operator.is_, old, new)):
                return False
        return all(
            (x.shape, x.dtype) == (shape, dtype) and old == _bytes(x) for x, shape, dtype, old in self._arrays
        )


def _bytes(array: Any) -> memoryview:
    """A bytearray compares itself with this at the speed of memory."""
    return np.asarray(array).ravel("K").view(np.uint8).data
