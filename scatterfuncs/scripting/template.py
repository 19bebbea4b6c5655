"""Library functions with static options, scripted on first use.

In a template, positional parameters are tensors and keyword-only ones are options, which the body sees as
Python values. A tensor parameter may also be absent (None) or a tuple of tensors; which it is, its *layout*,
selects a function just as an option does.
"""

from __future__ import annotations

import functools
import inspect
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from onnxscript.values import Opset

from scatterfuncs.graph import marks
from scatterfuncs.scripting.function import ScriptFunction
from scatterfuncs.scripting.literals import is_literal
from scatterfuncs.scripting.naming import function_name, option_key
from scatterfuncs.scripting.translate import translate_definition

Tensor: TypeAlias = Any
"""The annotation of a tensor of any element type and rank."""

Layout: TypeAlias = bool | tuple[bool, ...]

_DOMAIN = Opset(marks.DOMAIN, 1)
_SCRIPTING = threading.RLock()


class Template:
    """A family of ONNX functions, one for each choice of options."""

    def __init__(self, definition: Callable[..., Any], sequences: tuple[str, ...] = ()) -> None:
        functools.update_wrapper(self, definition)
        self.name = definition.__name__
        self._definition = definition
        self._sequences = sequences
        self._signature = inspect.signature(definition)
        parameters = self._signature.parameters.values()
        self._options = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}
        self._default_layout: dict[str, Layout] = {
            p.name: p.default is p.empty for p in parameters if p.kind is not p.KEYWORD_ONLY
        }
        self._functions: dict[Any, ScriptFunction] = {}

    def __repr__(self) -> str:
        return f"<template {self.name}>"

    def __reduce__(self) -> str:
        return self.name  # pickled and copied by reference, as a Python function is

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function, inputs = self.resolve_call(list(args), kwargs)
        return function(*inputs)

    def function(self, **options: Any) -> ScriptFunction:
        """The `OnnxFunction` for one choice of options, to export or to call from plain onnxscript.

        Equal options give the same object, and different options give different function names.

        Args:
            **options: The variant's options. A tensor's name says which inputs the function has. An optional
                tensor is asked for with True, as in `bincount.function(weights=True)`; `size` and `write_indices`
                are inputs unless they are False. `index_put` takes its pattern, as in `indices=(None, True)` for
                one index of dimension 1. `xla_scatter` takes a number of operands, as in `operand=2`; its inputs
                are then the operands, the indices and the updates.

        Example:
            >>> add = sf.scatter_nd.function(reduction="add")
            >>> model = sf.to_model(add, FLOAT["N", 8], INT64["E", 1], FLOAT["E", 8])
            >>> [value.name for value in model.graph.input]
            ['data', 'indices', 'updates']
        """
        layout = {
            name: self._layout(name, options.pop(name)) for name in self._default_layout if name in options
        }
        return self._instance({**self._default_layout, **layout}, self._canonical(options))

    def resolve_call(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[ScriptFunction, list[Any]]:
        """The function that a call with these arguments means, and its inputs."""
        tensors, options = self._bind(args, kwargs)
        return self._instance(layout_of(tensors), options), flatten(tensors)

    def _bind(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The tensors of a call, with each sequence as a `Several`, and its options."""
        self._refuse_unknown(kwargs.keys() - self._default_layout.keys())
        try:
            arguments = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        tensors = {name: arguments.pop(name, None) for name in self._default_layout}
        for name in self._sequences:
            value = tensors[name]
            if isinstance(value, tuple) or (isinstance(value, list) and not is_literal(value)):
                tensors[name] = Several(value)
        return tensors, self._canonical(arguments)

    def _layout(self, name: str, request: Any) -> Layout:
        if isinstance(request, bool) or request is None:
            return bool(request)
        if name in self._sequences and isinstance(request, int) and request > 0:
            return (True,) * request
        if name in self._sequences and isinstance(request, list | tuple):
            return tuple(bool(present) for present in request)
        raise TypeError(
            f"{self.name}: {name} is a tensor, so here it must be a flag or a count; got {request!r}"
        )

    def _canonical(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """All options, defaults included, in the order of the signature."""
        self._refuse_unknown(options.keys())
        complete = {name: options.get(name, p.default) for name, p in self._options.items()}
        for name, value in complete.items():
            if value is inspect.Parameter.empty:
                raise TypeError(f"{self.name}: the option {name} must be given")
        return complete

    def _refuse_unknown(self, options: Iterable[str]) -> None:
        if unknown := set(options) - self._options.keys():
            known = ", ".join(self._options) or "none"
            raise TypeError(f"{self.name}: the options are {known}; got {', '.join(sorted(unknown))}")

    def _instance(self, layout: dict[str, Layout], options: dict[str, Any]) -> ScriptFunction:
        key = (*layout.values(), *map(option_key, options.values()))
        if key not in self._functions:
            with _SCRIPTING:
                if key not in self._functions:
                    self._functions[key] = self._script(layout, options).standalone()
        return self._functions[key]

    def _script(self, layout: dict[str, Layout], options: dict[str, Any]) -> ScriptFunction:
        for name, present in layout.items():
            if present is False and self._default_layout[name]:
                raise TypeError(f"{self.name}: {name} must be a tensor; got None")
        defaults = {**self._default_layout, **{name: p.default for name, p in self._options.items()}}
        name = function_name(self.name, {**layout, **options}, defaults)
        function_ir = translate_definition(
            self._definition,
            name,
            flatten(arrange(layout, str)),
            lambda tensors: {**arrange(layout, tensors.__getitem__), **options},
        )
        function_ir.doc_string = (inspect.getdoc(self._definition) or "").partition("\n")[0]
        function_ir.metadata_props[marks.TEMPLATE] = self.name
        function_ir.metadata_props[marks.BODY] = marks.DEFINITION
        if all(isinstance(value, str | int | float | None) for value in options.values()):
            function_ir.metadata_props[marks.OPTIONS] = json.dumps({**layout, **options})
        for position, node in enumerate(function_ir.graph.all_nodes()):
            owner = f"{marks.EXACT_SCATTER}.{name}" if node.op_type.startswith("Scatter") else name
            node.name = f"{owner}/{node.op_type}_{position}"  # a runtime's errors quote it
        function = ScriptFunction.of(function_ir, _DOMAIN, self._definition, {})
        function.remake = functools.partial(self._instance, layout, options), ()
        return function


class Several(tuple[Any, ...]):
    """The value of a parameter that takes a sequence of tensors."""


def template(definition: Callable[..., Any]) -> Template:
    """Declare a private library function."""
    return Template(definition)


def template_of_sequences(*sequences: str) -> Callable[[Callable[..., Any]], Template]:
    """Declare a private library function whose named parameters may be sequences of tensors."""
    return lambda definition: Template(definition, sequences)


def layout_of(tensors: Mapping[str, Any]) -> dict[str, Layout]:
    return {
        name: tuple(item is not None for item in value) if isinstance(value, Several) else value is not None
        for name, value in tensors.items()
    }


def flatten(tensors: Mapping[str, Any]) -> list[Any]:
    """The tensors that are present, in the order of the function's inputs."""
    groups = (value if isinstance(value, Several) else [value] for value in tensors.values())
    return [item for group in groups for item in group if item is not None]


def arrange(layout: Mapping[str, Layout], make: Callable[[str], Any]) -> dict[str, Any]:
    """The inverse of `flatten`: `make` gives each input, in order, from its name."""
    tensors: dict[str, Any] = {}
    for name, present in layout.items():
        if isinstance(present, tuple):
            tensors[name] = Several(make(f"{name}__{i}") if item else None for i, item in enumerate(present))
        else:
            tensors[name] = make(name) if present else None
    return tensors
