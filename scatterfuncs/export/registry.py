"""Lets export find the template behind a library function in a model, without importing the library."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import onnx_ir as ir

from scatterfuncs import marks
from scatterfuncs.export.linking import AnyFunction
from scatterfuncs.export.specs import Spec


class FunctionFamily(Protocol):
    def function(self, **options: Any) -> AnyFunction: ...


@dataclasses.dataclass(frozen=True)
class RowAccess:
    """Declares that a variant can take a ready-made plan, and the operands of a Gather for its updates.

    Its last two tensor parameters must be `_plan=None, _source=None`. `_plan` is `plan_index(index)`. With
    `_source`, an integer vector, the updates are `Gather(updates, _source)`; it is given only for axis 0.

    Attributes:
        index: The parameter that holds the index.
        updates: The parameter that holds the updates.
        axis: Given the specs and the options of a call, each by name, the axis of the updates along which
            the flattened index runs; or None if the call does not scatter whole rows by that index as it is.
    """

    index: str
    updates: str
    axis: Callable[[Mapping[str, Spec], Mapping[str, Any]], int | None]


@dataclasses.dataclass(frozen=True)
class Instance:
    """One function of a variant."""

    family: FunctionFamily
    options: Mapping[str, Any]
    input_names: tuple[str, ...]
    check: Callable[[Sequence[Spec]], None]
    rows: RowAccess | None

    def takes_matrix(self, specs: Sequence[Spec]) -> bool:
        """Whether these arguments are the rows of a matrix and their index, so that the result is a matrix too."""
        if self.rows is None or any(spec.rank is None for spec in specs):
            return False
        named = dict(zip(self.input_names, specs, strict=True))
        return named[self.rows.updates].rank == 2 and self.rows.axis(named, self.options) in (0, -2)


_TEMPLATES: dict[str, FunctionFamily] = {}
_INSTANCES: dict[str, Instance] = {}


def register_template(name: str, family: FunctionFamily) -> None:
    if _TEMPLATES.setdefault(name, family) is not family:
        raise ValueError(f"a template's name must be unique; got a second {name}")


def register_instance(function_name: str, instance: Instance) -> None:
    _INSTANCES[function_name] = instance


def template(name: str) -> FunctionFamily:
    return _TEMPLATES[name]


def origin(function: ir.Function) -> tuple[FunctionFamily, dict[str, Any]] | None:
    """The template and the options that a function was scripted from, if it records them."""
    family = _TEMPLATES.get(function.metadata_props.get(marks.TEMPLATE, ""))
    if function.domain != marks.DOMAIN or family is None or marks.OPTIONS not in function.metadata_props:
        return None
    return family, json.loads(function.metadata_props[marks.OPTIONS])


def instance(function: ir.Function) -> Instance | None:
    """What is known of `function`, if it is a variant's."""
    if function.domain != marks.DOMAIN:
        return None
    if function.name not in _INSTANCES and (source := origin(function)):
        family, options = source
        family.function(**options)  # the model was scripted in another process
    return _INSTANCES.get(function.name)
