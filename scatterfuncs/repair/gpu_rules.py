"""The scatters that TensorRT or onnxruntime's CUDA provider refuses or gets wrong."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.analysis.bounds import MOVING, bounds_of
from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.like_calls import signature
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.walking import reachable
from scatterfuncs.lowering.gpu import is_integer, is_longer, loose_axes, reduces_like_float64

RULE = "unsafe-on-gpu"


def hazard(node: ir.Node, facts: Shapes) -> str | None:
    """What goes wrong on a GPU. Another exporter's node counts only where the graph shows it."""
    reduction, axis = node.attributes.get_string("reduction", "none"), node.attributes.get_int("axis", 0)
    data, index, updates = (facts[value] for value in node.inputs)
    if node.op_type == "ScatterND":
        return None if reduction == "none" else "TensorRT takes no reduction on ScatterND"
    if reduction == "none":
        longer = is_longer(index, data, axis)
        return "TensorRT refuses an index that is longer than the data" if longer else None
    is_ours = marks.scatter_kind(node) is not None
    if bounds_of(index)[0] < 0 and (is_ours or _shows_negative(node.inputs[1], facts)):
        return "its index can be negative, and TensorRT then writes outside the result"
    if any(is_ours or _is_fixed(axis, index, data) for axis in loose_axes(index, data, axis)):
        return "its updates are narrower than its data, and TensorRT then misplaces them"
    if is_integer(data) and not (
        data.dtype == ir.DataType.INT64 and reduces_like_float64(data, updates, reduction)
    ):
        return "onnxruntime's CUDA provider reduces its integers as floats"
    return None


def _is_fixed(axis: int, *facts: Fact) -> bool:
    return all(isinstance((fact.shape or ())[axis], int) for fact in facts)


def _shows_negative(index: ir.Value | None, facts: Shapes) -> bool:
    """Whether a negative number is written into the index, as padding is."""

    def written_from(value: ir.Value) -> Sequence[ir.Value | None]:
        if (node := value.producer()) is None or bounds_of(facts[value])[0] >= 0:
            return ()
        if is_operator(node, "Clip", "Concat", "Max", "Where"):
            return node.inputs
        if is_operator(node, "Pad"):
            return node.inputs[:3:2]
        return node.inputs[:1] if is_operator(node, *MOVING, "Cast") else ()

    sources = (facts[value] for value in reachable([index], written_from))
    return any(fact.array is not None and bounds_of(fact)[0] < 0 for fact in sources)


def own_hazards(model: ir.Model, facts: Shapes) -> dict[ir.Node, str]:
    """The hazards of the library's scatters, in its functions too. Other targets and older releases have them."""
    found, pending, seen = {}, [(model.graph, facts)], set()
    while pending:
        graph, facts = pending.pop()
        for node in graph.all_nodes():
            if (callee := model.functions.get(node.op_identifier())) is not None:
                inputs = [facts[value] for value in node.inputs]
                if (key := (callee, signature(inputs))) not in seen:
                    seen.add(key)
                    pending.append((callee.graph, Shapes.of_call(model.functions, callee, inputs)))
            elif (
                is_operator(node, "ScatterND", "ScatterElements")
                and marks.scatter_kind(node)
                and (reason := hazard(node, facts))
            ):
                found[node] = reason
    return found
