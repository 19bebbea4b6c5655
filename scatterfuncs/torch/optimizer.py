"""Keep onnxscript's optimizer, which torch's exporter runs on our nodes too, from changing their values.

- It takes a ScatterND whose constant indices cover the data for an assignment, whatever its reduction.
- It deletes `x + c` and `x - c` for a scalar close to 0, and `x * c` and `x / c` for one close to 1.

Neither rule matches once the operands have one more dimension.
"""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.editing import Builder, Names
from scatterfuncs.graph.nodes import is_operator

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_CLOSE = 1e-4  # wider than the optimizer's tolerance


def hide_from_optimizer(model: ir.Model) -> None:
    """Edit a model without functions in place."""
    shapes, names = Shapes(model), Names(model.graph)
    for node in list(model.graph.all_nodes()):
        build = Builder(names, node.outputs[0].name)
        reduces = is_operator(node, "ScatterND") and node.attributes.get_string("reduction", "none") != "none"
        if reduces and marks.scatter_kind(node) != marks.NATIVE_SCATTER:  # that target takes its own care
            _unsqueeze_inputs(build, node, (1, 2))
        elif is_operator(node, *_NEUTRAL) and any(_nearly_neutral(shapes, node, x) for x in node.inputs):
            _unsqueeze_inputs(build, node, (0, 1))
            result, build = node.outputs[0], Builder(names, node.outputs[0].name)
            squeezed = build.op("Squeeze", result, build.constant([0]))
            squeezed.type, squeezed.shape, result.shape = result.type, result.shape, None
            result.replace_all_uses_with(squeezed, replace_graph_outputs=True)
            build.nodes[-1].replace_input_with(0, result)
            node.append(build.nodes)


def _nearly_neutral(shapes: Shapes, node: ir.Node, operand: ir.Value | None) -> bool:
    array = shapes[operand].array
    return array is not None and not array.ndim and 0 < abs(float(array) - _NEUTRAL[node.op_type]) < _CLOSE


def _unsqueeze_inputs(build: Builder, node: ir.Node, positions: tuple[int, ...]) -> None:
    for position in positions:
        node.replace_input_with(position, build.op("Unsqueeze", node.inputs[position], build.constant([0])))
    node.prepend(build.nodes)
