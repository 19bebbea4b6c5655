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
from onnxscript import opset18

from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.export.linking import AnyFunction, link, start_loops
from scatterfuncs.export.pipeline import settle
from scatterfuncs.literals.fold_cast_like import FoldCastLikePass
from scatterfuncs.scripting.template import Template

op: Any = opset18
"""Records single operators, on values that onnxscript's annotations do not describe."""

_OPSET = 18  # the exporter translates into this one, and converts afterwards
_CACHED_GRAPHS = 256


class Splicer:
    """Calls library functions on the exporter's values."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._calls = itertools.count()

    def __call__(self, template: Template, *tensors: Any, shielded: bool = True, **options: Any) -> Any:
        """The result of the call.

        The exporter's optimizer deletes checks of shapes, makes an assignment of some accumulating ScatterND
        nodes, and folds dead branches into constants on which onnxruntime aborts. Only a function that has none
        of these to lose may go without being `shielded` from it.
        """
        function, inputs = template.resolve_call(list(tensors), options)
        graph = _typed_graph(function, tuple(value.dtype for value in inputs), self._target, shielded).clone()
        prefix = f"{template.name}_{next(self._calls)}"
        values = [value for subgraph in graph.subgraphs() for value in subgraph.inputs]
        for node in graph.all_nodes():
            node.version, node.name = _OPSET, f"{prefix}/{node.name}"
            values += node.outputs
        for value in values:
            value.name = f"{prefix}/{value.name}"
        ir.convenience.replace_all_uses_with(list(graph.inputs), inputs)
        output, nodes = graph.outputs.pop(), list(graph)
        graph.remove(nodes)
        recorder: Any = onnxscript.evaluator.default()
        recorder.nodes.extend(nodes)
        # The exporter's other translations expect a value of its own class.
        result = op.Identity(output)
        result.dtype = output.dtype
        return result


@functools.lru_cache(_CACHED_GRAPHS)
def _typed_graph(
    function: AnyFunction, dtypes: tuple[ir.DataType, ...], target: str, shielded: bool
) -> ir.Graph:
    """The function as one graph without calls, for inputs of these types and any shape."""
    model = link(function)
    for value, dtype in zip(model.graph.inputs, dtypes, strict=True):
        value.type = ir.TensorType(dtype)
    for graph in (model.graph, *(callee.graph for callee in model.functions.values())):
        start_loops(graph)
    model = settle(model, target=target, opset=_OPSET)
    if shielded:
        _veil_inputs(model.graph)
    for step in (InlinePass(), FoldCastLikePass(), RemoveUnusedNodesPass(), NameFixPass()):
        step(model)
    types = infer_element_types(model.graph, opset_imports=model.opset_imports, functions={})
    model.graph.outputs[0].dtype = types[model.graph.outputs[0]]
    return model.graph


def _veil_inputs(graph: ir.Graph) -> None:
    """Hide the inputs' shapes and contents by a Squeeze whose axes a runtime folds, but the optimizer does not."""
    one, zero = (ir.node("Constant", [], {"value_ints": [number]}) for number in (1, 0))
    hidden_zero = ir.node("ConstantOfShape", one.outputs, {"value": ir.tensor([0], ir.DataType.INT64)})
    nodes = [one, zero, hidden_zero]
    for value in graph.inputs:
        uses = value.uses()
        lifted = ir.node("Unsqueeze", [value, zero.outputs[0]])
        nodes += [lifted, ir.node("Squeeze", [lifted.outputs[0], hidden_zero.outputs[0]])]
        for node, position in uses:
            node.replace_input_with(position, nodes[-1].outputs[0])
    graph.insert_before(graph[0], nodes)
