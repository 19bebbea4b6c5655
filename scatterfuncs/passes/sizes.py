"""Sizes and loop counters that an operator combines with another element type."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.schemas import same_type_inputs
from scatterfuncs.graph.call_graph import Functions
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import reachable

_INT64 = ir.DataType.INT64


def mistyped_sizes(owner: ir.Graph | ir.Function, functions: Functions) -> set[ir.Value]:
    """The sizes and loop counters behind each int64 operand that must share a type with one of another type."""
    nodes = list(owner.all_nodes())
    sizes = {node.outputs[0] for node in nodes if is_operator(node, "Shape", "Size")}
    sizes.update(
        v for n in nodes if is_operator(n, "Loop") for v in n.attributes["body"].as_graph().inputs[:1]
    )
    if not sizes:
        return set()
    types = infer_element_types(owner, opset_imports=owner.opset_imports, functions=functions)
    pending: list[ir.Value] = []
    for node in nodes:
        if len({types.get(value) for value in node.inputs if value is not None}) > 1:
            for group in same_type_inputs(node, owner.opset_imports):
                values = [value for slot in group if (value := node.inputs[slot]) in types]
                if any(types[value] != _INT64 for value in values):
                    pending += [value for value in values if types[value] == _INT64]

    def operands(value: ir.Value) -> list[ir.Value | None]:
        node = None if value in sizes else value.producer()
        return [] if node is None else [v for v in node.inputs if v and types.get(v) == _INT64]

    return reachable(pending, operands) & sizes
