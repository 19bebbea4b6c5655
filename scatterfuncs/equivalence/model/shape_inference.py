"""The shapes that follow from a graph's inputs alone, whatever it declares for other values."""

from __future__ import annotations

import onnx

from scatterfuncs.equivalence.model.attributes import constant_tensor
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph
from scatterfuncs.equivalence.model.serialization import write_model
from scatterfuncs.equivalence.model.signatures import Dimension, dimensions


def inferred_shapes(graph: Graph, opsets: dict[str, int]) -> dict[str, list[Dimension] | None]:
    weights = {
        node.outputs[0]: onnx.helper.make_tensor_type_proto(tensor.proto.data_type, tensor.proto.dims)
        for node in graph.nodes
        if node.op == INITIALIZER and (tensor := constant_tensor(node.attributes)) and tensor.size > 64
    }
    nodes = [node for node in graph.nodes if not weights.keys() & set(node.outputs)]
    declared = {name: graph.declared[name] for name in graph.inputs if name in graph.declared}
    light = Graph([*graph.inputs, *weights], graph.outputs, nodes, declared | weights)
    try:
        model = onnx.shape_inference.infer_shapes(write_model(light, opsets), data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    return {value.name: dimensions(value.type) for value in (*model.graph.value_info, *model.graph.output)}
