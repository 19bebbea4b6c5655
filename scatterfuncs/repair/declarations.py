"""Declared types and shapes that the graph contradicts, as converters leave them in `value_info`."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.model_types import model_types
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.call_graph import scopes
from scatterfuncs.graph.editing import values_of
from scatterfuncs.passes.constants import type_name
from scatterfuncs.repair import costs
from scatterfuncs.repair.findings import Finding, Waivers, finding


def correct_types(model: ir.Model, waivers: Waivers) -> list[Finding]:
    """The model's own inputs and outputs are its interface, and stay as they are."""
    findings, types = [], model_types(model)
    ends = {*model.graph.inputs, *model.graph.outputs}
    for value in (value for scope in scopes(model) for value in values_of(scope) if value not in ends):
        if not isinstance(value.type, ir.TensorType) or types.get(value, value.dtype) == value.dtype:
            continue
        node = value.producer() or next(iter(value.consumers()), None)
        if waivers.ignores("stale-type", node):
            continue
        reason = (
            f"{value.name!r} is declared as {type_name(value.type.dtype)}, but is {type_name(types[value])}"
        )
        findings += [] if node is None else [finding("stale-type", node, reason, costs.NOTHING)]
        value.type = ir.TensorType(types[value], denotation=value.type.denotation)
    return findings


def forget_false_shapes(model: ir.Model, facts: Shapes) -> None:
    """These are no findings, since onnxruntime only warns of them. ONNX's checker refuses them."""
    for value in (value for node in model.graph.all_nodes() for value in node.outputs):
        declared, found = value.shape, facts[value].shape
        if declared is None or found is None or value in model.graph.outputs:
            continue
        if len(declared) != len(found) or any(
            isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(declared, found, strict=True)
        ):
            value.shape = None
