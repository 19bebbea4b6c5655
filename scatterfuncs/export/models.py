"""From a script function to a finished model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
import onnxscript
from onnx_ir.passes.common import InlinePass, RemoveUnusedOpsetsPass

from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.export import interface
from scatterfuncs.export.called_models import CalledModels
from scatterfuncs.export.pipeline import lower
from scatterfuncs.export.ranks import require_ranks
from scatterfuncs.graph import marks
from scatterfuncs.graph.arrays import as_array
from scatterfuncs.graph.call_graph import bodies
from scatterfuncs.graph.linking import AnyFunction, link, link_call, start_loops
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.graph.protos import from_proto, outline
from scatterfuncs.graph.size import check_size
from scatterfuncs.graph.tensors import graphs_of
from scatterfuncs.lowering.targets import Target, target_named
from scatterfuncs.numpy.script import Script
from scatterfuncs.scripting.trees import leaves

RUNS_IN_NUMPY = "scatterfuncs.runs_in_numpy"
"""In the `meta` of a script's model: whether its function can be run as it is, with no effect, to check the model."""


def export(
    function: AnyFunction,
    *inputs: Any,
    opset: int | None = None,
    target: str = "onnxruntime",
    inline: bool = False,
    output_names: Sequence[str] | None = None,
) -> ir.Model:
    """All of `to_model` but the proto and the check against the function. The weights are not copied."""
    if not isinstance(function, onnxscript.OnnxFunction):
        raise TypeError(
            f"function must be a script function, such as scatter_nd.function(reduction='add'); got {function!r}"
        )
    chosen = target_named(target)
    examples = [x for x in leaves(inputs) if x is not None]
    runs_in_numpy = False
    if isinstance(function, Script):
        translation = function.specialised(inputs)
        function, inputs, runs_in_numpy = translation.function, (), translation.effects.runs_in_numpy
    is_variant = marks.is_definition(function.function_ir)
    model = link_call(function) if is_variant else link(function)
    model.producer_name = "scatterfuncs"
    if inputs:
        examples = [as_array("an example input", x) if hasattr(x, "__array__") else x for x in inputs]
        interface.declare_inputs(model.graph, examples)
    if output_names is not None:
        interface.name_outputs(model.graph, output_names)
    interface.require_typed_inputs(model.graph)
    if check := function.function_ir.meta.get(marks.CHECK):
        shapes = Shapes(model)
        check([shapes[value] for value in model.graph.inputs])
    # An open rank is kept only where the caller asked for one, by a type such as FLOAT[...].
    asked = is_variant or any(v.type and v.shape is None for v in (*model.graph.inputs, *model.graph.outputs))
    opset = CalledModels(model).opset(marks.OPSET) if opset is None else opset
    model = finish(model, target=chosen, opset=opset, inline=inline, examples=examples, unwrap=is_variant)
    if not asked and any(value.shape is None for value in model.graph.outputs):
        require_ranks(proto := outline(model))
        for value, ranked in zip(model.graph.outputs, from_proto(proto).graph.outputs, strict=True):
            value.shape = ranked.shape
    model.meta[RUNS_IN_NUMPY] = runs_in_numpy
    return model


def finish(
    model: ir.Model,
    *,
    target: Target,
    opset: int,
    inline: bool,
    examples: Sequence[Any] = (),
    unwrap: bool = False,
) -> ir.Model:
    """Lower a linked model, declare its outputs and check it. With `unwrap`, its one call is replaced by the body."""
    check_size(model)
    for graph in bodies(model):
        start_loops(graph)
    wrapped, called = model.graph[0].op_type if unwrap else None, CalledModels(model)
    model = lower(model, target=target, opset=opset, inline=inline, declare_outputs=True, guard=True)
    model = called.join(model, target=target, opset=opset, inline=inline)
    if unwrap:
        InlinePass(criteria=lambda function: function.name == wrapped)(model)
    RemoveUnusedOpsetsPass()(model)
    interface.infer_outputs(model, examples)
    interface.require_typed_outputs(model.graph)
    _unname_constants(model)
    interface.check(outline(model))
    return model


def _unname_constants(model: ir.Model) -> None:
    """Models share the library's tensors, and onnx-ir renames one on reading it, so names would show past exports."""
    for node in (node for graph in graphs_of(model) for node in graph if is_operator(node, "Constant")):
        if isinstance(tensor := getattr(node.attributes.get("value"), "value", None), ir.Tensor):
            tensor.name = None
