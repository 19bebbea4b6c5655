"""Move what does not change from turn to turn out of Loops.

A Loop may have no turn, so only nodes that cannot fail are moved. Out of a branch, only small results are.
"""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import made_by

_UNARY = "Abs Cast CastLike Ceil Cos Exp Floor IsNaN Log Neg Not Shape Sin Size Sqrt Tanh Transpose Unsqueeze"
_REDUCING = "ReduceL1 ReduceSum CumSum"
_BINARY = "Add And Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Or Sub Where Xor"
_TOTAL, _BROADCASTING = frozenset(f"{_UNARY} {_REDUCING}".split()), frozenset(_BINARY.split())


def hoist(graph: ir.Graph, shapes: Shapes) -> None:
    """Inner Loops come first, so that a node can move out of several."""
    for loop in reversed([node for node in graph.all_nodes() if is_operator(node, "Loop")]):
        (body,) = subgraphs(loop)
        inside = {body, *body.subgraphs()}
        for node in list(body.all_nodes()):
            operands = [value for value in node.inputs if value is not None and value.graph in inside]
            if not node.inputs or not all(made_by(value, "Constant") for value in operands):
                continue
            result = shapes[node.outputs[0]]
            is_cheap = node.graph is body or (isinstance(result.size, int) and result.size <= SMALL)
            if is_cheap and not node.outputs[0].is_graph_output() and _cannot_fail(node, shapes):
                _move(node, loop, inside, shapes)


def _cannot_fail(node: ir.Node, shapes: Shapes) -> bool:
    facts: list[Fact] = [shapes[value] for value in node.inputs]
    result = shapes[node.outputs[0]]
    if (
        node.domain
        or result.shape is None
        or result.dtype is None
        or any(fact.shape is None for fact in facts)
    ):
        return False
    is_constant_divisor = (last := facts[-1].array) is not None and last.size > 0 and bool((last > 0).all())
    divides = node.op_type in ("Div", "Mod", "Pow") and (
        is_constant_divisor or result.dtype.is_floating_point()
    )
    if node.op_type in _BROADCASTING or divides:
        pairs = (pair for fact in facts for pair in zip(fact.shape[::-1], result.shape[::-1], strict=False))  # type: ignore[index]
        return all(own in (1, whole) for own, whole in pairs)
    if node.op_type in ("Squeeze", "Concat", "Reshape"):
        return all(isinstance(fact.size, int) for fact in (*facts, result)) and result.size == sum(
            fact.size or 0 for fact in (facts if node.op_type == "Concat" else facts[:1])
        )
    return node.op_type in _TOTAL or (
        node.op_type in ("Range", "Slice") and (is_constant_divisor or len(facts) == 4)
    )


def _move(node: ir.Node, loop: ir.Node, inside: set[ir.Graph], shapes: Shapes) -> None:
    """A Constant is copied, since shape inference needs one in the graph that reads it."""
    for slot, value in enumerate(node.inputs):
        if value is not None and value.graph in inside and (constant := value.producer()) is not None:
            copy = ir.node("Constant", [], constant.attributes, name=constant.name)
            copy.metadata_props.update(constant.metadata_props)
            copy.outputs[0].name = value.name
            loop.prepend(copy)
            node.replace_input_with(slot, copy.outputs[0])
            shapes.define(copy.outputs[0], shapes[value])
    assert node.graph is not None
    node.graph.remove(node)
    loop.prepend(node)
