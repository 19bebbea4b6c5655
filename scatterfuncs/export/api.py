"""`to_model`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import onnxscript
from onnx_ir.passes.common import InlinePass, RemoveUnusedOpsetsPass

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.export import interface
from scatterfuncs.export.pipeline import lower
from scatterfuncs.export.ranks import require_ranks
from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import as_array
from scatterfuncs.graph.linking import AnyFunction, link, link_call, start_loops
from scatterfuncs.lowering.targets import check_target


def to_model(
    function: AnyFunction, *inputs: Any, opset: int = 18, target: str = "onnxruntime", inline: bool = False
) -> onnx.ModelProto:
    """Export a script function, with every function that it calls, as a checked model.

    Args:
        function: From `script`, `onnxscript.script` or a variant's `function`.
        *inputs: For each input, an example array or an onnxscript type such as `FLOAT["N", 64]`. With none,
            the annotations serve.
        opset: From 13 to the newest that onnxruntime loads.
        target: "onnxruntime", "plain", "native" or "portable".
        inline: Whether to replace the calls by the functions' bodies.
    """
    if not isinstance(function, onnxscript.OnnxFunction):
        raise TypeError(
            f"function must be a script function, such as scatter_nd.function(reduction='add'); got {function!r}"
        )
    check_target(target)
    is_variant = marks.is_definition(function.function_ir)
    model = link_call(function) if is_variant else link(function)
    model.producer_name = "scatterfuncs"
    inputs = tuple(as_array("an example input", x) if hasattr(x, "__array__") else x for x in inputs)
    if inputs:
        interface.declare_inputs(model.graph, inputs)
    interface.require_typed_inputs(model.graph)
    if check := function.function_ir.meta.get(marks.CHECK):
        shapes = Shapes(model)
        check([shapes[value] for value in model.graph.inputs])
    # An open rank is kept only where the caller asked for one, by a type such as FLOAT[...].
    asked = is_variant or any(v.type and v.shape is None for v in (*model.graph.inputs, *model.graph.outputs))
    proto = finish(model, target=target, opset=opset, inline=inline, examples=inputs, unwrap=is_variant)
    if not asked:
        require_ranks(proto)
    return proto


def finish(
    model: ir.Model,
    *,
    target: str,
    opset: int,
    inline: bool,
    examples: Sequence[Any] = (),
    unwrap: bool = False,
) -> onnx.ModelProto:
    """Lower a linked model, declare its outputs and check it. With `unwrap`, its one call is replaced by the body."""
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        start_loops(graph)
    wrapped = model.graph[0].op_type if unwrap else None
    model = lower(model, target=target, opset=opset, inline=inline, declare_outputs=True)
    InlinePass(criteria=lambda function: function.name == wrapped)(model)
    RemoveUnusedOpsetsPass()(model)
    interface.infer_outputs(model, examples)
    proto = ir.to_proto(model)
    for scope in (proto.graph, *proto.functions):
        _unname_constants(scope.node)
    interface.check(proto)
    return proto


def _unname_constants(nodes: Iterable[onnx.NodeProto]) -> None:
    """Models share these tensors, and onnx-ir renames one on reading it, so names would show past exports."""
    for node in nodes:
        for attribute in node.attribute:
            if node.op_type == "Constant" and attribute.HasField("t"):
                attribute.t.ClearField("name")
            elif attribute.HasField("g"):
                _unname_constants(attribute.g.node)
