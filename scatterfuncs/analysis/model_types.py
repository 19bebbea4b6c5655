"""Element types and opsets across a whole model, its functions included."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from scatterfuncs.analysis.element_types import TypeInference, Types
from scatterfuncs.graph.call_graph import Scope, scopes
from scatterfuncs.graph.editing import Names

SETTLED = "scatterfuncs.settled"
"""On a function whose body is no longer generic: the only input types for which it is right."""


def types_by_call(model: ir.Model, *, unused: bool = True) -> dict[Scope, list[Types]]:
    """The types in the main graph, and in each function for each distinct call, or for none if it is `unused`."""
    inference = TypeInference(model.functions)
    found: dict[Scope, list[Types]] = {model.graph: [inference.infer(model.graph, model.opset_imports)]}
    found |= {function: list(calls.values()) for function, calls in inference.calls.items()}
    for function in (each for each in model.functions.values() if unused and each not in found):
        found[function] = [inference.infer(function, function.opset_imports)]
    return found


def agreed_types(calls: Sequence[Types]) -> Types:
    first, *others = calls
    return {v: dtype for v, dtype in first.items() if all(other.get(v) == dtype for other in others)}


def model_types(model: ir.Model) -> Types:
    """The type of each value in the model. A function's value has one only if every call agrees on it."""
    return {v: dtype for calls in types_by_call(model).values() for v, dtype in agreed_types(calls).items()}


class TypedPass(ir.passes.InPlacePass):
    """A pass that reads the model's types, so that one in a sequence can take them from the one before."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        return ir.passes.PassResult(model, self.edit(model, model_types(model)))

    @abc.abstractmethod
    def edit(self, model: ir.Model, types: Types) -> bool:
        """Returns whether the model changed."""


def standard_opset(scope: Scope, model: ir.Model) -> int:
    """The version of the standard domain in `scope`; 0 if neither it nor the model imports one."""
    imports = (scope.opset_imports, model.opset_imports)
    return next((found[domain] for found in imports for domain in ("", "ai.onnx") if domain in found), 0)


class Place(NamedTuple):
    """A node, with the opset and the names of the main graph or function that holds it."""

    node: ir.Node
    scope: Scope
    opset: int
    names: Names


def places(model: ir.Model) -> Iterator[Place]:
    """Every node of the model, for a pass that may replace it. The new nodes are not visited."""
    for scope in scopes(model):
        opset, names = standard_opset(scope, model), Names(scope)
        yield from [Place(node, scope, opset, names) for node in scope.all_nodes()]


def input_signature(function: ir.Function, types: Types) -> str:
    return ", ".join(types[value].name.lower() if value in types else "any" for value in function.inputs)


def mark_settled(scope: Scope, types: Types) -> None:
    """Record that `scope`, if it is a function, has been edited to suit these types."""
    if isinstance(scope, ir.Function):
        scope.metadata_props[SETTLED] = input_signature(scope, types)
