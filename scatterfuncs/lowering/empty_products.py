"""Give a MatMul whose sums may have no terms one more, which is zero.

The WebGPU provider crashes on such a product, and onnxruntime 1.23 fills only the first matrix of a batch.
"""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.call_sites import shapes_by_call
from scatterfuncs.analysis.sizes import at_least
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.editing import Names, Replacement
from scatterfuncs.graph.nodes import is_operator


def pad_empty_products(model: ir.Model, *, only_batches: bool) -> None:
    products = {
        n for n in all_nodes(model) if is_operator(n, "MatMul") and marks.MENDED not in (n.name or "")
    }
    found = {}
    for graph, shapes in shapes_by_call(model) if products else ():
        names = Names(graph)
        for node in filter(products.__contains__, graph.all_nodes()):
            a, b = (shapes[value].shape for value in node.inputs)
            if (
                a
                and b
                and not (at_least(a[-1], 1) or at_least(b[-2:][0], 1) or (only_batches and len(b) < 3))
            ):
                found[node] = names, [(len(a), -1), (len(b), -min(len(b), 2))]
    for node, (names, axes) in found.items():
        build, operands = Replacement(node, names, {}), []
        for value, (rank, axis) in zip(node.inputs, axes, strict=True):
            pads = [0] * (2 * rank)
            pads[axis] = 1
            operands.append(build.op("Pad", value, build.constant(pads)))
        build.commit(build.again(*operands), tag=marks.MENDED)
