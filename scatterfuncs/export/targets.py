"""Give the core functions in a model the bodies of a target."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from scatterfuncs.export import registry
from scatterfuncs.export.linking import Linker

TARGETS = ("onnxruntime", "native", "portable")

_FIRST_OPSET_OF_REDUCTION = {"none": 0, "add": 16, "mul": 16, "max": 18, "min": 18}


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise ValueError(f"target must be one of {', '.join(TARGETS)}; got {target!r}")


def select_target(model: ir.Model, target: str, opset: int) -> None:
    """Switch to the bodies of `target`, or to the portable ones if `opset` lacks a reduction that they use."""
    _switch(model, target)
    for function in model.functions.values():
        if registry.origin(function) and any(
            _first_opset(node) > opset for node in function.graph.all_nodes()
        ):
            # All or none: the core's functions of one target count on each other.
            _switch(model, "portable")
            break


def _first_opset(node: ir.Node) -> int:
    return _FIRST_OPSET_OF_REDUCTION[node.attributes.get_string("reduction", "none")]


def _switch(model: ir.Model, target: str) -> None:
    linker = Linker(model)
    replacements: dict[ir.OperatorIdentifier, ir.Function] = {}
    pending, seen = [model.graph], set()
    while pending:
        for node in pending.pop().all_nodes():
            function = model.functions.get(node.op_identifier())
            if function is None:
                continue
            if function.identifier() not in replacements:
                replacements[function.identifier()] = _body_for(function, target, linker)
            function = replacements[function.identifier()]
            node.op_type = function.name
            if function.identifier() not in seen:
                seen.add(function.identifier())
                pending.append(function.graph)
    RemoveUnusedFunctionsPass()(model)


def _body_for(function: ir.Function, target: str, linker: Linker) -> ir.Function:
    family, options = registry.origin(function) or (None, {})
    if family is None or options.get("target", target) == target:
        return function
    return linker.add(family.function(**{**options, "target": target}))
