"""Element types and opsets across a whole model, its functions included."""

from __future__ import annotations

import abc

import onnx_ir as ir

from scatterfuncs.analysis.element_types import TypeInference, Types

SETTLED = "scatterfuncs.settled"
"""On a function whose body is no longer generic: the only input types for which it is right."""


def model_types(model: ir.Model) -> Types:
    """The type of each value in the model. A function's value has one only if every call agrees on it."""
    inference = TypeInference(model.functions)
    types = inference.infer(model.graph, model.opset_imports)
    for function in model.functions.values():
        calls = list(inference.calls.get(function, {}).values())
        first, *others = calls or [TypeInference(model.functions).infer(function, function.opset_imports)]
        types |= {v: dtype for v, dtype in first.items() if all(other.get(v) == dtype for other in others)}
    return types


class TypedPass(ir.passes.InPlacePass):
    """A pass that reads the model's types, so that one in a sequence can take them from the one before."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        return ir.passes.PassResult(model, self.edit(model, model_types(model)))

    @abc.abstractmethod
    def edit(self, model: ir.Model, types: Types) -> bool:
        """Returns whether the model changed."""


def standard_opset(scope: ir.Graph | ir.Function, model: ir.Model) -> int:
    """The version of the standard domain in `scope`; 0 if neither it nor the model imports one."""
    imports = (scope.opset_imports, model.opset_imports)
    return next((found[domain] for found in imports for domain in ("", "ai.onnx") if domain in found), 0)


def input_signature(function: ir.Function, types: Types) -> str:
    return ", ".join(types[value].name.lower() if value in types else "any" for value in function.inputs)


def mark_settled(scope: ir.Graph | ir.Function, types: Types) -> None:
    """Record that `scope`, if it is a function, has been edited to suit these types."""
    if isinstance(scope, ir.Function):
        scope.metadata_props[SETTLED] = input_signature(scope, types)
