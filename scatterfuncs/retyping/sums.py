"""The nodes that add up a number of terms which only the run decides, so that no sample bounds their results."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.analysis.call_sites import shapes_by_call
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.nodes import is_operator

_REDUCING = ("ReduceL1", "ReduceLogSum", "ReduceMean", "ReduceSum")


def open_sums(model: ir.Model) -> set[ir.Node]:
    return {
        node
        for graph, shapes in shapes_by_call(model)
        for node in graph.all_nodes()
        if (summed := _summed(node, shapes)) and not _is_fixed(*summed, shapes)
    }


def _summed(node: ir.Node, shapes: Shapes) -> tuple[ir.Value | None, Sequence[int] | None] | None:
    """The operand whose elements a node adds up, and along which axes. None stands for any of them."""
    setting = {name: attribute.value for name, attribute in node.attributes.items()}
    if is_operator(node, *_REDUCING, "CumSum"):
        return node.inputs[0], shapes[node.inputs[1]].numbers if node.inputs[1:] else setting.get("axes")
    if is_operator(node, "GlobalAveragePool"):
        return node.inputs[0], range(2, shapes[node.inputs[0]].rank or 0)
    if is_operator(node, "MatMul", "Gemm") and not _is_fixed(
        node.inputs[1], [0 if shapes[node.inputs[1]].rank == 1 else -2 + bool(setting.get("transB"))], shapes
    ):
        return node.inputs[0], [-1 - bool(setting.get("transA"))]
    if is_operator(node, "ScatterElements", "ScatterND") and setting.get("reduction") == "add":
        return node.inputs[1], [setting.get("axis") or 0] if node.op_type == "ScatterElements" else None
    return None


def _is_fixed(value: ir.Value | None, axes: Sequence[int] | None, shapes: Shapes) -> bool:
    """By the analysis, or else by what the model declares."""
    declared = None if value is None else value.shape
    known = [shape for shape in (shapes[value].shape, declared) if shape is not None]
    return any(
        all(
            isinstance(size, int)
            for at, size in enumerate(shape)
            if not axes or {at, at - len(shape)} & {*axes}
        )
        for shape in known
    )
