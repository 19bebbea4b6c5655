"""Turn the arrays that scripts capture into initializers, which tools treat as weights."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable

import onnx_ir as ir

from scatterfuncs.analysis.model_types import model_types, scopes
from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.graph.editing import Names
from scatterfuncs.passes import script_marks
from scatterfuncs.passes.constants import MAX_LITERAL_SIZE


def lift_captured_arrays(model: ir.Model) -> None:
    """Equal arrays share one initializer. A function can hold none, so it takes its weights as further inputs.

    Scalars and small integer arrays stay Constant nodes, since they are often axes and shapes.
    Each function must come after those that it calls.
    """
    if not any(_weight(node) is not None for scope in scopes(model) for node in scope.all_nodes()):
        return
    types = model_types(model)
    weights: dict[Hashable, tuple[str, ir.TensorProtocol]] = {}
    needs: dict[ir.OperatorIdentifier, list[Hashable]] = {}
    for function in (*model.functions.values(), None):
        graph = model.graph if function is None else function.graph
        names, values = Names(graph), dict[Hashable, ir.Value]()
        for node in list(graph.all_nodes()):
            keys = needs.get(node.op_identifier(), [])
            if (tensor := _weight(node)) is not None:
                keys = [(tensor.dtype, tuple(tensor.shape), hashlib.sha256(tensor.tobytes()).digest())]
                weights.setdefault(keys[0], (node.metadata_props[script_marks.CAPTURED], tensor))
            for key in keys:
                if key not in values:
                    values[key] = ir.Value(name=names.fresh(weights[key][0]))
            if tensor is not None:
                # A quantiser looks for a weight right at the operator that reads it.
                casts = [use.node for use in node.outputs[0].uses() if use.idx == 0]
                casts = [
                    c for c in casts if is_operator(c, "CastLike") and types.get(c.outputs[0]) == tensor.dtype
                ]
                for old in (*casts, node):
                    _bypass(old, values[keys[0]])
            elif keys:
                count = len(model.functions[node.op_identifier()].inputs)
                node.resize_inputs(count)
                for slot, key in enumerate(keys, count - len(keys)):
                    node.replace_input_with(slot, values[key])
        if function is not None:
            function.inputs.extend(values.values())
            needs[function.identifier()] = list(values)
    for key, value in values.items():
        tensor = weights[key][1]
        value.const_value = ir.Tensor(tensor.numpy(), tensor.dtype, name=value.name)
        value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        model.graph.register_initializer(value)


def _weight(node: ir.Node) -> ir.TensorProtocol | None:
    if script_marks.CAPTURED not in node.metadata_props or not is_operator(node, "Constant"):
        return None
    tensor = node.attributes["value"].as_tensor()
    is_weight = len(tensor.shape) > 0 and (tensor.dtype.is_floating_point() or tensor.size > MAX_LITERAL_SIZE)
    return tensor if is_weight and tensor.dtype != ir.DataType.STRING else None


def _bypass(node: ir.Node, value: ir.Value) -> None:
    old, graph = node.outputs[0], node.graph
    assert graph is not None
    if old.is_graph_output():
        copy = ir.node("Identity", [value], name=node.name)
        ir.convenience.replace_nodes_and_values(graph, node, [node], [copy], [old], copy.outputs)
    else:
        old.replace_all_uses_with(value)
        graph.remove(node, safe=True)
