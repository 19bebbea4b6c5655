"""Turn the arrays that scripts capture into initializers, which tools treat as weights."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, callees_first
from scatterfuncs.graph.editing import Names, bypass, set_inputs, turn_into
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.passes.constants import MAX_LITERAL_SIZE


def lift_captured_arrays(model: ir.Model) -> None:
    """Equal arrays, and an array and its transpose, share one initializer.

    A function can hold none, so it takes its weights as further inputs.
    Scalars and small integer arrays stay Constant nodes, since they are often axes and shapes.
    """
    nodes = [node for node in all_nodes(model) if _weight(node) is not None]
    if not nodes:
        return
    weights: dict[Hashable, tuple[str, ir.TensorProtocol]] = {}
    stored: dict[ir.Node, Hashable] = {}
    # A transposed view comes after the array that it was taken from, which is then the one that is stored.
    for node in sorted(nodes, key=lambda node: not _array(node).flags.c_contiguous):
        array = _array(node)
        key = _key(array)
        has_mirror = key not in weights and any(
            tensor.shape == array.T.shape for _, tensor in weights.values()
        )
        if has_mirror and array.ndim > 1 and (mirror := _key(array.T)) in weights:
            key, node = mirror, _transposed(node)
        weights.setdefault(key, (node.metadata_props[marks.CAPTURED], node.attributes["value"].as_tensor()))
        stored[node] = key
    needs: dict[ir.OperatorIdentifier, list[Hashable]] = {}
    for function in (*callees_first(model.functions.values(), model.functions), None):
        graph = model.graph if function is None else function.graph
        names, values = Names(graph), dict[Hashable, ir.Value]()
        for node in list(graph.all_nodes()):
            keys = [stored[node]] if node in stored else needs.get(node.op_identifier(), [])
            for key in keys:
                if key not in values:
                    values[key] = ir.Value(name=names.fresh(weights[key][0]))
            if node in stored:
                bypass(node, values[keys[0]])
            elif keys:
                count = len(model.functions[node.op_identifier()].inputs) - len(keys)
                set_inputs(node, [*[*node.inputs, *[None] * count][:count], *map(values.get, keys)])
        if function is not None:
            function.inputs.extend(values.values())
            needs[function.identifier()] = list(values)
    for key, value in values.items():
        tensor = weights[key][1]
        value.const_value = ir.Tensor(tensor.numpy(), tensor.dtype, name=value.name)
        value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        model.graph.register_initializer(value)


def _array(node: ir.Node) -> npt.NDArray[Any]:
    return node.attributes["value"].as_tensor().numpy()


def _key(array: npt.NDArray[Any]) -> Hashable:
    return array.dtype, array.shape, hashlib.sha256(np.ascontiguousarray(array).view(np.uint8).data).digest()


def _transposed(node: ir.Node) -> ir.Node:
    """Make a Constant the transpose of a new one, and return that."""
    source = ir.node(
        "Constant", [], {"value": ir.Tensor(_array(node).T)}, metadata_props={**node.metadata_props}
    )
    node.prepend(source)
    node.metadata_props.clear()
    turn_into(node, "Transpose", source.outputs[0])
    return source


def _weight(node: ir.Node) -> ir.TensorProtocol | None:
    if marks.CAPTURED not in node.metadata_props or not is_operator(node, "Constant"):
        return None
    tensor = node.attributes["value"].as_tensor()
    is_weight = len(tensor.shape) > 0 and (tensor.dtype.is_floating_point() or tensor.size > MAX_LITERAL_SIZE)
    return tensor if is_weight and tensor.dtype != ir.DataType.STRING else None
