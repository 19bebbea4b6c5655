"""Keep onnxruntime's handling of NaN from deciding a comparison of a model with its rewrite."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.model_types import model_types
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes, scopes
from scatterfuncs.graph.editing import Names, Replacement
from scatterfuncs.graph.nodes import is_operator


def with_nans_kept(model: ir.Model) -> ir.Model:
    """The model, or a copy in which each plain max or min scatter gives NaN wherever an operand is NaN.

    onnxruntime's own keep or lose a NaN by the order of the updates, so there is nothing to agree with.
    """
    if not any(_loses_nans(node) for node in all_nodes(model)):
        return model
    model = model.clone()
    types = model_types(model)
    for scope in scopes(model):
        names = Names(scope)
        for node in list(filter(_loses_nans, scope.all_nodes())):
            dtype = types.get(node.outputs[0])
            if dtype is None or not dtype.is_floating_point():
                continue
            build = Replacement(node, names, types)
            data, indices, updates = node.inputs
            in_data, in_updates = (
                build.cast(build.op("IsNaN", v), ir.DataType.INT64) for v in (data, updates)
            )
            attributes = {**node.attributes, "reduction": "add"}
            met = build.cast(
                build.op(node.op_type, in_data, indices, in_updates, **attributes), ir.DataType.BOOL
            )
            nan = build.op("Constant", value=ir.tensor(np.array(np.nan, dtype.numpy())))
            build.commit([build.op("Where", met, nan, *build.again(*node.inputs))])
    return model


def _loses_nans(node: ir.Node) -> bool:
    return (
        is_operator(node, "ScatterND", "ScatterElements")
        and len(node.inputs) == 3
        and getattr(node.attributes.get("reduction"), "value", None) in ("max", "min")
        and marks.scatter_kind(node) is None
    )
