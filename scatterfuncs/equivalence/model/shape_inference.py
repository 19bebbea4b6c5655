"""What the shape analysis makes of a graph's inputs alone, whatever the graph declares for other values."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.equivalence.model.attributes import constant_tensor
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph
from scatterfuncs.equivalence.model.serialization import write_model


def infer_facts(graph: Graph, opsets: dict[str, int]) -> dict[str, Fact]:
    """By the names of values. Weights and defaults count as inputs, so that their data is not copied."""
    weights = {
        node.outputs[0]: onnx.helper.make_tensor_type_proto(tensor.proto.data_type, tensor.proto.dims)
        for node in graph.nodes
        if node.op in (INITIALIZER, "Constant")
        and (tensor := constant_tensor(node.attributes))
        and (tensor.size > 64 or onnx.external_data_helper.uses_external_data(tensor.proto))
    }
    nodes = [node for node in graph.nodes if not weights.keys() & set(node.outputs)]
    declared = {name: graph.declared[name] for name in graph.inputs if name in graph.declared}
    light = Graph([*graph.inputs, *weights], graph.outputs, nodes, declared | weights)
    try:
        model = ir.serde.deserialize_model(write_model(light, opsets))
        inner = [value for node in model.graph.all_nodes() for value in node.outputs]
        inner += [value for subgraph in model.graph.subgraphs() for value in subgraph.inputs]
        for value in inner:
            value.shape = None
        shapes = Shapes(model)
    except (ir.serde.SerdeError, ValueError, TypeError, LookupError):  # malformed, or beyond onnx-ir
        return {}
    values = (*model.graph.inputs, *model.graph.initializers.values(), *inner)
    return {value.name: shapes[value] for value in values if value.name}
