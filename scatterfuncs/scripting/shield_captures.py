"""Let each If of a library function capture views of its tensors, not the tensors themselves.

When onnxruntime inlines an If whose condition is constant, it forgets for a moment what the branch reads. If it
then folds a Shape of such a tensor, it deletes the tensor's producer as unused, and the model does not load. A
view that nothing else reads has no Shape to fold, and keeps the tensor in use. It costs no copy.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.graph.editing import Builder, Names
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import reachable


def shield_captures(scope: ir.Graph) -> None:
    """Put the views into a function's graph."""
    names = Names(scope)
    sizes: set[ir.Value] = set()  # made of shapes and constants alone, and so folded themselves
    for node in list(scope.all_nodes()):
        if is_operator(node, "If"):
            deciding = _operands(node.inputs[0])
            for value, readers in _captures(node).items():
                if value not in sizes and value not in deciding:
                    _shield(node, value, readers, names)
        elif is_operator(node, "Shape", "Size") or (
            not node.domain and node.op_type != "Loop" and sizes.issuperset(node.inputs)
        ):
            sizes.update(node.outputs)


def _operands(condition: ir.Value | None) -> set[ir.Value]:
    """Values that must be constants, which have no producer to delete, for onnxruntime to fold `condition`."""

    def inputs(value: ir.Value) -> Sequence[ir.Value | None]:
        node = value.producer()
        stops = is_operator(node, "Shape", "CastLike", "If", "Loop")
        return () if node is None or node.domain or stops else node.inputs

    return reachable([condition], inputs)


def _captures(branching: ir.Node) -> dict[ir.Value, list[tuple[ir.Node, int]]]:
    nodes = [node for graph in subgraphs(branching) for node in graph.all_nodes()]
    inner = {node.graph for node in nodes}
    captures: dict[ir.Value, list[tuple[ir.Node, int]]] = {}
    for node in nodes:
        for position, value in enumerate(node.inputs):
            if value is not None and value.graph not in inner:
                captures.setdefault(value, []).append((node, position))
    return captures


def _shield(branching: ir.Node, value: ir.Value, readers: list[tuple[ir.Node, int]], names: Names) -> None:
    build = Builder(names, value.name)
    view = build.op("Reshape", value, build.op("Shape", value))
    branching.prepend(build.nodes)
    for node, position in readers:
        node.replace_input_with(position, view)
