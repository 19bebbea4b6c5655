"""Which variable a name means, and how a call's arguments become variables."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import symtable
import types
from collections.abc import Mapping, Sequence
from typing import Any

from scatterfuncs.scripting.failures import pythons
from scatterfuncs.scripting.memory import Frame, Heap
from scatterfuncs.scripting.source import Definition
from scatterfuncs.scripting.tracing import current


class Outside:
    """The globals and closure variables of a function, as they are at each moment."""

    def __init__(self, function: Any) -> None:
        self.globals: dict[str, Any] = function.__globals__
        self.cells: dict[str, types.CellType] = dict(
            zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        )

    def read(self, name: str, *, is_global: bool = False) -> Any:
        try:
            if name in self.cells and not is_global:
                return self.cells[name].cell_contents
            return self.globals[name] if name in self.globals else getattr(builtins, name)
        except (ValueError, AttributeError):
            raise pythons(NameError(f"name {name!r} is not defined")) from None

    def write(self, name: str, value: Any, heap: Heap, *, is_global: bool) -> None:
        heap.touch(self.globals if is_global else self.cells[name])
        if is_global:
            self.globals[name] = value
        else:
            self.cells[name].cell_contents = value


def new_frame(definition: Definition, arguments: Mapping[str, Any], parent: Frame | None = None) -> Frame:
    frame = Frame(dict(arguments), parent)
    frame.locals, frame.globals = _names(definition)
    return frame


@functools.lru_cache(1024)
def _names(definition: Definition) -> tuple[frozenset[str], frozenset[str]]:
    """The function's own variables and those that it declares global, according to Python's compiler."""
    outer = {name for node in ast.walk(definition) if isinstance(node, ast.Nonlocal) for name in node.names}
    lines = ast.unparse(definition).replace("\n", "\n ")
    enclosing = symtable.symtable(f"def _({', '.join(outer)}):\n {lines}", "", "exec").get_children()[-1]
    symbols = enclosing.get_children()[-1].get_symbols()
    return (
        frozenset(symbol.get_name() for symbol in symbols if symbol.is_local()),
        frozenset(symbol.get_name() for symbol in symbols if symbol.is_declared_global()),
    )


def owner_of(name: str, frame: Frame | None) -> Frame | None:
    """The innermost frame that has the variable or declares it global; None if it is from outside."""
    while frame is not None and not (name in frame or name in frame.locals or name in frame.globals):
        frame = frame.parent
    return frame


def signature_of(
    definition: Definition, defaults: Sequence[Any], keyword_defaults: Mapping[str, Any]
) -> inspect.Signature:
    """The parameters without their annotations, which need not be defined while the program runs."""
    given, kind = definition.args, inspect.Parameter
    positional = [formal.arg for formal in (*given.posonlyargs, *given.args)]
    values = dict(zip(reversed(positional), reversed(defaults), strict=False)) | dict(keyword_defaults)
    groups: dict[Any, Any] = {
        kind.POSITIONAL_ONLY: given.posonlyargs,
        kind.POSITIONAL_OR_KEYWORD: given.args,
        kind.VAR_POSITIONAL: [given.vararg],
        kind.KEYWORD_ONLY: given.kwonlyargs,
        kind.VAR_KEYWORD: [given.kwarg],
    }
    return inspect.Signature(
        [
            kind(formal.arg, style, default=values.get(formal.arg, kind.empty))
            for style, formals in groups.items()
            for formal in formals
            if formal is not None
        ]
    )


def created_arguments(bound: inspect.BoundArguments) -> dict[str, Any]:
    """The arguments of a call by name. The dictionary of `**kwargs` is new."""
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            current().heap.created(bound.arguments[name])
    return bound.arguments
