"""Find the calls of variants in a model, with what is known of their arguments."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import onnx_ir as ir
from onnx_ir.passes.common import CommonSubexpressionEliminationPass, InlinePass, ShapeInferencePass

from scatterfuncs import marks
from scatterfuncs.analysis.model_types import scopes
from scatterfuncs.export import registry
from scatterfuncs.export.specs import Spec

_ORIGINAL = "scatterfuncs.call_site"


@dataclasses.dataclass(frozen=True)
class Call:
    """One call of a variant, in the flat model."""

    node: ir.Node
    original: ir.Node
    """The node that it came from; several calls share one if it is in a function."""
    instance: registry.Instance

    def position(self, parameter: str) -> int:
        return self.instance.input_names.index(parameter)


@dataclasses.dataclass(frozen=True)
class Survey:
    """A copy of a model with the user's functions inlined, as far as they call variants."""

    flat: ir.Model
    calls: list[Call]
    specs: Mapping[ir.Value | None, Spec]

    def arguments(self, call: Call) -> dict[str, Spec]:
        return {
            name: self.specs[v] for name, v in zip(call.instance.input_names, call.node.inputs, strict=True)
        }

    def check(self) -> None:
        """Refuse arguments that are already known not to fit."""
        for call in self.calls:
            try:
                call.instance.check(list(self.arguments(call).values()))
            except (TypeError, ValueError) as error:
                raise type(error)(f"in the call of {call.node.op_type}: {error}") from None


def survey(model: ir.Model) -> Survey | None:
    """None if the model calls no variant. Its functions must come after their callees."""
    instances = {
        key: found for key, function in model.functions.items() if (found := registry.instance(function))
    }
    callers: set[ir.OperatorIdentifier] = set()
    calling: list[ir.Node] = []
    for scope in [*scopes(model)[1:], model.graph]:
        if isinstance(scope, ir.Function) and scope.domain == marks.DOMAIN:
            continue
        nodes = [
            n for n in scope.all_nodes() if n.op_identifier() in instances or n.op_identifier() in callers
        ]
        calling += nodes
        if nodes and isinstance(scope, ir.Function):
            callers.add(scope.identifier())
    if not calling:
        return None

    for node in calling:
        node.meta[_ORIGINAL] = node
    flat = _clone(model)
    InlinePass(criteria=lambda function: function.identifier() in callers)(flat)
    CommonSubexpressionEliminationPass()(flat)
    calls = [
        Call(node, node.meta[_ORIGINAL], instances[node.op_identifier()])
        for node in flat.graph.all_nodes()
        if node.op_identifier() in instances
    ]
    return Survey(flat, calls, _infer_specs(flat)) if calls else None


def _clone(model: ir.Model) -> ir.Model:
    """A clone that shares the library's functions, which are most of a model and are not edited here."""
    functions = dict(model.functions)
    model.functions.clear()
    clone = model.clone()
    model.functions.update(functions)
    clone.functions.update(
        {key: f if f.domain == marks.DOMAIN else f.clone() for key, f in functions.items()}
    )
    return clone


def _infer_specs(model: ir.Model) -> dict[ir.Value | None, Spec]:
    inferred = ShapeInferencePass(check_type=False, strict_mode=False)(_clone(model)).model
    return {
        value: Spec.of_value(twin)
        for node, copy in zip(model.graph.all_nodes(), inferred.graph.all_nodes(), strict=True)
        for value, twin in zip(node.inputs, copy.inputs, strict=True)
    }
