"""`to_model` and `prepare`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import onnxscript
from onnx_ir.passes.common import InlinePass, NameFixPass, RemoveUnusedOpsetsPass

from scatterfuncs.export import interface, registry
from scatterfuncs.export.arrays import as_array
from scatterfuncs.export.endings import drop_endings, mark_ending
from scatterfuncs.export.linking import AnyFunction, complete_imports, link, start_loops
from scatterfuncs.export.pipeline import settle
from scatterfuncs.export.specs import Spec
from scatterfuncs.export.targets import check_target
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.opsets.convert import OLDEST_OPSET


def to_model(
    function: AnyFunction, *inputs: Any, opset: int = 18, target: str = "onnxruntime", inline: bool = False
) -> onnx.ModelProto:
    """Export a script function, with every function that it calls, as a checked model.

    Args:
        function: From `script`, `onnxscript.script` or a variant's `function`.
        *inputs: For each input, an example array or an onnxscript type such as `FLOAT["N", 64]`. With none,
            the annotations serve.
        opset: From 13 to the newest that onnxruntime loads.
        target: "onnxruntime", "native" or "portable".
        inline: Whether to replace the calls by the functions' bodies.
    """
    if not isinstance(function, onnxscript.OnnxFunction):
        raise TypeError(
            f"function must be a script function, such as scatter_nd.function(reduction='add'); got {function!r}"
        )
    check_target(target)
    model = link(function)
    model.producer_name = "scatterfuncs"
    inputs = tuple(as_array("an example input", x) if hasattr(x, "__array__") else x for x in inputs)
    if inputs:
        interface.declare_inputs(model.graph, inputs)
    interface.require_typed_inputs(model.graph)
    if instance := registry.instance(function.function_ir):
        specs = [Spec.of_value(value) for value in model.graph.inputs]
        instance.check(specs)
        if instance.takes_matrix(specs):
            mark_ending(model, model.graph)
    return _finish(model, target=target, opset=opset, inline=inline, examples=inputs)


def prepare(model: onnx.ModelProto, *, target: str = "onnxruntime") -> onnx.ModelProto:
    """Do for a model from `to_model_proto()` what `to_model` does after building one, in the model's own opset.

    The result is a new model: its functions suit its element types and `target`, and it has been checked.
    """
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto; got {type(model).__name__}")
    check_target(target)
    copy = ir.from_proto(model)
    interface.require_typed_inputs(copy.graph)
    complete_imports(copy)
    return _finish(copy, target=target, opset=copy.opset_imports.get("", 18), inline=False)


def _finish(
    model: ir.Model, *, target: str, opset: int, inline: bool, examples: Sequence[Any] = ()
) -> onnx.ModelProto:
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        start_loops(graph)
    if opset == OLDEST_OPSET:
        _declare_output_shapes(model)
    model = settle(model, target=target, opset=opset)
    if inline:
        InlinePass()(model)
        NameFixPass()(model)
    RemoveUnusedOpsetsPass()(model)
    interface.infer_outputs(model, examples)
    drop_endings(model)
    proto = ir.to_proto(model)
    for scope in (proto.graph, *proto.functions):
        _unname_constants(scope.node)
    interface.check(proto)
    return proto


def _declare_output_shapes(model: ir.Model) -> None:
    """Find the outputs' shapes before conversion, since inference cannot follow opset 13's Reshape."""
    if all(value.shape is not None for value in model.graph.outputs):
        return
    copy = SpecialisePass()(model.clone()).model
    interface.infer_outputs(copy)
    for value, found in zip(model.graph.outputs, copy.graph.outputs, strict=True):
        value.type, value.shape = found.type, found.shape


def _unname_constants(nodes: Iterable[onnx.NodeProto]) -> None:
    """Models share these tensors, and onnx-ir renames one on reading it, so names would show past exports."""
    for node in nodes:
        for attribute in node.attribute:
            if node.op_type == "Constant" and attribute.HasField("t"):
                attribute.t.ClearField("name")
            elif attribute.HasField("g"):
                _unname_constants(attribute.g.node)
