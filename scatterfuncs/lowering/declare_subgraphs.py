"""Write the element types of subgraphs' inputs and outputs into a model."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import TypedPass
from scatterfuncs.graph.call_graph import all_nodes, scopes


class DeclareSubgraphsPass(TypedPass):
    """Declare the type of each input and output of an If, Loop or Scan body, where it is known.

    ONNX leaves this optional, but OpenVINO does not infer them, and onnxruntime wants a shape for a Loop's
    counter and condition. A model with sequences or optionals is left alone, since an element type does not
    say what holds the elements.
    """

    def edit(self, model: ir.Model, types: Types) -> bool:
        nodes = list(all_nodes(model))
        if any("Sequence" in node.op_type or "Optional" in node.op_type for node in nodes) or any(
            not isinstance(value.type, ir.TensorType) for value in model.graph.inputs
        ):
            return False
        modified = False
        for graph in (graph for scope in scopes(model) for graph in scope.subgraphs()):
            for value in (*graph.inputs, *graph.outputs):
                if value.type is None and value in types:
                    value.type, modified = ir.TensorType(types[value]), True
        for loop in (node for node in nodes if node.op_identifier() == ("", "Loop", "")):
            for value in loop.attributes["body"].as_graph().inputs[:2]:
                if value.shape is None and value.type is not None:
                    value.shape, modified = ir.Shape([]), True
        return modified
