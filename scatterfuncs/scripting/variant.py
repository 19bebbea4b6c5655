"""The public library functions: templates that check their options and their tensors."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import operator
import reprlib
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from types import EllipsisType
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.specs import Spec
from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import as_array
from scatterfuncs.passes.constants import NUMBERS
from scatterfuncs.scripting.function import EagerTensor, ScriptFunction, exporter
from scatterfuncs.scripting.literals import is_literal, literal_argument, literal_as
from scatterfuncs.scripting.template import Layout, Several, Template, arrange, flatten, layout_of
from scatterfuncs.scripting.tensors import is_tensor

OptionParser = Callable[[str, Any], Any]
"""Takes an option's name and value, and gives the value's canonical form or raises."""


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a variant asks of its arguments.

    Attributes:
        options: A parser for each option that is not annotated `int` or `bool`.
        same_type: Tensors that share the element type of the first. Sequences pair up by position.
        integers: Tensors that must have an integer type.
        sequences: Parameters that may be a tuple of tensors.
        check: Called with a `Spec` for each tensor and with the options, by the names in its signature,
            as soon as anything is known of them. Raises `ValueError` for shapes that do not fit.
    """

    options: Mapping[str, OptionParser] = dataclasses.field(default_factory=dict)
    same_type: tuple[str, ...] = ()
    integers: tuple[str, ...] = ()
    sequences: tuple[str, ...] = ()
    check: Callable[..., None] | None = None


class Variant(Template):
    """A library function that takes tensors by position and static options by keyword.

    Call it on NumPy arrays, call it inside `script`, or take its ONNX function with `function(**options)`.

    Example:
        >>> isinstance(sf.scatter_nd, sf.Variant)
        True
    """

    def __init__(self, definition: Callable[..., Any], rules: Rules) -> None:
        super().__init__(definition, rules.sequences)
        self._rules = rules
        self._checked = tuple(inspect.signature(rules.check).parameters) if rules.check else ()
        self._usual_calls: dict[Hashable, ScriptFunction] = {}

    def __repr__(self) -> str:
        return f"<variant {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        usual = _usual_call(args, kwargs, self._options)
        if function := self._usual_calls.get(usual):
            tensors = dict(itertools.zip_longest(self._default_layout, args))
        else:
            tensors, options = self._bind(list(args), kwargs)
            function, inputs = self._instance(layout_of(tensors), options), flatten(tensors)
            if any(isinstance(value, ir.Value | EagerTensor) for value in inputs):
                return function(*inputs)
            if usual is not None:
                self._usual_calls[usual] = function
        outputs = exporter().run_function(function, flatten(self._arrays(tensors)), {})
        several = self._rules.same_type and isinstance(tensors[self._rules.same_type[0]], Several)
        return tuple(outputs) if several or len(outputs) > 1 else outputs[0]

    def _bind(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        if len(args) > len(self._default_layout):
            tensors = ", ".join(self._default_layout)
            raise TypeError(
                f"{self.name} takes the tensors ({tensors}) by position and its options by keyword "
                f"({', '.join(self._options) or 'it has none'}); got {len(args)} positional arguments"
            )
        return super()._bind(args, kwargs)

    def _canonical(self, options: Mapping[str, Any]) -> dict[str, Any]:
        complete = super()._canonical(options)
        for name, value in complete.items():
            if is_tensor(value) and value.known is None:
                raise TypeError(
                    f"{self.name}: the option {name} must be known at export; got a tensor. Options are Python "
                    "values: write one, capture one, or annotate the parameter as `int`, `float` or `str`"
                )
            value = value.known[()] if is_tensor(value) else value
            annotation = self._options[name].annotation
            parser = self._rules.options.get(name) or _PARSERS[getattr(annotation, "__name__", annotation)]
            complete[name] = parser(name, value)
        return complete

    def _arrays(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """Python numbers and lists take the element type of the array that they must match."""
        arrays = {name: _as_arrays(name, value) for name, value in tensors.items()}
        for group in _same_type_groups(self._rules.same_type, tensors):
            typed = [as_array(name, value).dtype for name, _, value in group if not is_literal(value)]
            dtype = typed[0] if typed else np.result_type(*(np.asarray(value) for _, _, value in group))
            for name, position, value in group:
                if is_literal(value) and position is None:
                    arrays[name] = literal_as(name, value, dtype)
                elif is_literal(value):
                    items = list(arrays[name])
                    items[position] = literal_as(name, value, dtype)
                    arrays[name] = Several(items)
        return arrays

    def _script(self, layout: dict[str, Layout], options: dict[str, Any]) -> ScriptFunction:
        function = super()._script(layout, options)

        def check(facts: Sequence[Fact]) -> None:
            remaining = map(Spec.of_fact, facts)
            self._check(arrange(layout, lambda name: next(remaining)), options)

        function.function_ir.meta[marks.CHECK] = check
        return function

    def _check(self, specs: dict[str, Any], options: dict[str, Any]) -> None:
        for name in self._rules.integers:
            for spec in flatten({name: specs[name]}):
                if spec.dtype is not None and not spec.dtype.is_integer():
                    raise TypeError(f"{name} must have an integer type; got {spec.type_name}")
        for (first, _, model), *others in _same_type_groups(self._rules.same_type, specs):
            if model.dtype is not None and model.dtype not in NUMBERS:
                raise TypeError(
                    f"{first} must be bool, an integer of 8 to 64 bits, or a float of 16 to 64; got {model.type_name}"
                )
            for name, _, spec in others:
                if None not in (spec.dtype, model.dtype) and spec.dtype != model.dtype:
                    raise TypeError(
                        f"{name} must have the element type of {first}, {model.type_name}; got {spec.type_name}"
                    )
        if self._rules.check:
            arguments = {**specs, **options}
            self._rules.check(**{name: arguments[name] for name in self._checked})


def variant(**rules: Any) -> Callable[[Callable[..., Any]], Variant]:
    """Declare a public library function. The keywords are the fields of `Rules`."""
    return lambda definition: Variant(definition, Rules(**rules))


def _usual_call(args: Sequence[Any], kwargs: Mapping[str, Any], options: Container[str]) -> Hashable:
    """A key for calls that bind alike, which costs as much as a small run; None if the call is not that simple."""
    if all(type(value) in (np.ndarray, int, float) for value in args) and all(
        name in options and type(value) in (str, int, bool) for name, value in kwargs.items()
    ):
        return len(args), repr(kwargs)
    return None


def _as_arrays(name: str, value: Any) -> Any:
    if isinstance(value, Several):
        if any(isinstance(item, slice | EllipsisType) for item in value):
            raise TypeError(
                f"{name} must hold arrays, with None for a whole dimension; got {reprlib.repr(value)}"
            )
        return Several(_as_arrays(name, item) for item in value)
    if value is None or not is_literal(value):
        return None if value is None else as_array(name, value)
    array = literal_argument(name, value)
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _same_type_groups(names: Sequence[str], tensors: Mapping[str, Any]) -> list[list[tuple[str, Any, Any]]]:
    """The tensors that must share a type, each with its name and its position in a sequence, or None."""
    groups: dict[int | None, list[tuple[str, Any, Any]]] = {}
    for name in names:
        value = tensors[name]
        for position, item in enumerate(value) if isinstance(value, Several) else [(None, value)]:
            if item is not None:
                groups.setdefault(position, []).append((name, position, item))
    return list(groups.values())


def parse_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    return operator.index(value)


def parse_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


_PARSERS: dict[str, OptionParser] = {"int": parse_integer, "bool": parse_flag}
