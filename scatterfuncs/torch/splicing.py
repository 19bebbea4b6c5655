"""Put a library function into the graph that torch's exporter is building.

The exporter drops the functions that a function calls, and knows nothing of mending types. So each function is
exported on its own, for the types at hand, and its nodes are copied in.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

import onnx_ir as ir
import onnxscript.evaluator
from onnx_ir.passes.common import InlinePass, NameFixPass, RemoveUnusedNodesPass
from onnxscript import opset18 as op

from scatterfuncs.export.linking import AnyFunction, link, start_loops
from scatterfuncs.export.pipeline import settle
from scatterfuncs.passes.fold_cast_like import FoldCastLikePass
from scatterfuncs.scripting.template import Template

_OPSET = 18  # the exporter translates into this one, and converts afterwards
_CACHED_GRAPHS = 256


class Splicer:
    """Calls library functions on the exporter's values."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._calls = itertools.count()

    def __call__(self, template: Template, *tensors: Any, **options: Any) -> Any:
        function, inputs = template.resolve_call(list(tensors), options)
        graph = _typed_graph(function, tuple(value.dtype for value in inputs), self._target).clone()
        prefix = f"{template.name}_{next(self._calls)}"
        for node in graph.all_nodes():
            node.version = _OPSET
            node.name = f"{prefix}/{node.name}"
            for value in node.outputs:
                value.name = f"{prefix}/{value.name}"
        for subgraph in graph.subgraphs():
            for value in subgraph.inputs:
                value.name = f"{prefix}/{value.name}"
        ir.convenience.replace_all_uses_with(list(graph.inputs), inputs)
        output, nodes = graph.outputs.pop(), list(graph)
        graph.remove(nodes)
        recorder: Any = onnxscript.evaluator.default()
        recorder.nodes.extend(nodes)
        # The exporter's other translations expect a value of its own class.
        result: Any = op.Identity(output)
        result.type = output.type
        return result


@functools.lru_cache(_CACHED_GRAPHS)
def _typed_graph(function: AnyFunction, dtypes: tuple[ir.DataType, ...], target: str) -> ir.Graph:
    """The function as one graph without calls, for inputs of these types and any shape."""
    model = link(function)
    for value, dtype in zip(model.graph.inputs, dtypes, strict=True):
        value.type = ir.TensorType(dtype)
    for graph in (model.graph, *(callee.graph for callee in model.functions.values())):
        start_loops(graph)
    model = settle(model, target=target, opset=_OPSET)
    for step in (InlinePass(), FoldCastLikePass(), RemoveUnusedNodesPass(), NameFixPass()):
        step(model)
    for node in list(model.graph.all_nodes()):
        if node.op_type == "ScatterND" and "reduction" in node.attributes:
            _hide_from_optimizer(node)
    return model.graph


def _hide_from_optimizer(scatter: ir.Node) -> None:
    """Give indices and updates a leading dimension.

    Otherwise, where constant indices cover the data, the exporter's optimizer makes an assignment of the node.
    """
    name = scatter.outputs[0].name
    axes = ir.node("Constant", [], {"value_ints": [0]}, outputs=[ir.val(f"{name}.axes")], name=f"{name}.axes")
    scatter.prepend(axes)
    for position in (1, 2):
        lifted = ir.val(f"{name}.lifted_{position}")
        inputs = [scatter.inputs[position], axes.outputs[0]]
        scatter.prepend(ir.node("Unsqueeze", inputs, outputs=[lifted], name=lifted.name))
        scatter.replace_input_with(position, lifted)
