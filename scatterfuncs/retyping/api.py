"""`retype`."""

from __future__ import annotations

import os
import warnings

import onnx
import onnx_ir as ir
from onnx_ir import DataType
from onnx_ir.passes.common import InlinePass, RemoveUnusedFunctionsPass

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import SETTLED, mark_settled, model_types, scopes, standard_opset
from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.graph.files import external_tensors, read_model, to_proto
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.opsets.convert import OLDEST_OPSET
from scatterfuncs.opsets.legacy import raise_opset
from scatterfuncs.passes.constants import FLOATS, drop_unused, type_name
from scatterfuncs.retyping.apply import TYPE_ATTRIBUTES, apply_plan
from scatterfuncs.retyping.plan import Plan
from scatterfuncs.retyping.report import Kept, Retyping
from scatterfuncs.retyping.sites import Site

_TYPES = {type_name(dtype): dtype for dtype in FLOATS}
_OLDEST_RAISED_OPSET = 9
_FREE_INITIALIZERS_IR_VERSION = 4


def retype(
    model: onnx.ModelProto | str | os.PathLike[str], to: str, *, keep_io_types: bool = False
) -> onnx.ModelProto:
    """A new model that computes in another float type. A warning lists the constants that lost digits.

    Weights, Casts, ConstantOfShape, subgraphs and functions are converted. A node keeps float32, between casts,
    if its schema or onnxruntime demands that, or if it computes with indices or sizes. Masks stay finite, and a
    tiny epsilon stays above zero.

    Args:
        model: A model, which is not modified, or the path of one. External data is read into the result.
        to: "float16", "bfloat16", "float32" or "float64".
        keep_io_types: Whether the model's inputs and outputs keep their types.
    """
    dtype = float_type(to)
    edited = read_model(model)
    if isinstance(model, onnx.ModelProto) and (unread := external_tensors(edited)):
        raise ValueError(
            f"model must hold its weights, or be a path; got external data for {unread[0].name!r}"
        )
    if lines := retype_model(edited, dtype, keep_io_types=keep_io_types).loss_lines():
        warnings.warn("\n".join(lines), stacklevel=2)
    return to_proto(edited)


def float_type(to: object) -> DataType:
    if not isinstance(to, str) or to not in _TYPES:
        raise ValueError(f'to must be "float16", "bfloat16", "float32" or "float64"; got {to!r}')
    return _TYPES[to]


def retype_model(model: ir.Model, to: DataType, *, keep_io_types: bool = False) -> Retyping:
    """`retype` in place, for a model of any size whose nodes are in order."""
    _modernise(model, to)
    for function in model.functions.values():
        function.metadata_props.pop(SETTLED, None)
    while True:
        SpecialisePass()(model)
        RemoveUnusedFunctionsPass()(model)
        if not (unshareable := set(filter(_takes_floats_as_attributes, model.functions.values()))):
            types = model_types(model)
            _spell_out_cast_like(model, types)
            plan = Plan(model, types, to, keep_io_types=keep_io_types)
            if not (unshareable := _called_with_data_and_indices(model, plan)):
                break
        InlinePass(criteria=unshareable.__contains__)(model)
    kept = [_describe(site) for site in plan.sites if site.reason and _has_other_type(site, plan)]
    losses, clipped = apply_plan(model, plan)
    types = model_types(model)
    for function in model.functions.values():
        mark_settled(function, types)
    return Retyping(to, losses, clipped, list(dict.fromkeys(kept)))


def _modernise(model: ir.Model, to: DataType) -> None:
    for scope in scopes(model):  # one with no standard operator may now get a Cast
        scope.opset_imports.setdefault("", standard_opset(scope, model) or OLDEST_OPSET)
    opset = model.opset_imports[""]
    if to == DataType.BFLOAT16 and opset < OLDEST_OPSET:  # where Cast learnt bfloat16
        if opset < _OLDEST_RAISED_OPSET:
            raise ValueError(
                f"model must have opset {_OLDEST_RAISED_OPSET} or later for bfloat16; got {opset}"
            )
        raise_opset(model)
    if model.ir_version < _FREE_INITIALIZERS_IR_VERSION:  # every weight had to be listed as an input
        model.ir_version = _FREE_INITIALIZERS_IR_VERSION
        for value in [value for value in model.graph.inputs if value.is_initializer()]:
            model.graph.inputs.remove(value)


def _takes_floats_as_attributes(function: ir.Function) -> bool:
    """Such a constant or type belongs to each call, so it cannot be converted in the body."""
    return any(
        attribute.is_ref()
        and attribute.name in (*TYPE_ATTRIBUTES, "value", "value_float", "value_floats")
        and not node.domain
        for node in function.all_nodes()
        for attribute in node.attributes.values()
    )


def _called_with_data_and_indices(model: ir.Model, plan: Plan) -> set[ir.Function]:
    """One body cannot both round data and keep the digits of indices."""
    return {
        model.functions[site.node.op_identifier()]
        for site in plan.sites
        if site.node is not None
        and site.node.op_identifier() in model.functions
        and len({use.value in plan.data for use in site.uses if plan.narrows(use.value)}) > 1
    }


def _spell_out_cast_like(model: ir.Model, types: Types) -> None:
    """The value that a CastLike follows may get another type than its result needs."""
    witnesses: list[ir.Value] = []
    for node in (node for scope in scopes(model) for node in scope.all_nodes()):
        if is_operator(node, "CastLike") and types.get(node.outputs[0]) in FLOATS:
            witnesses += filter(None, node.inputs[1:])
            node.op_type = "Cast"
            node.resize_inputs(1)
            node.attributes.add(ir.AttrInt64("to", int(types[node.outputs[0]])))
    drop_unused(value for value in witnesses if is_operator(value.producer(), "Constant"))


def _has_other_type(site: Site, plan: Plan) -> bool:
    return any((site.dtype or plan.types[value]) != plan.to for value in site.values)


def _describe(site: Site) -> Kept:
    if site.node is None:
        return Kept(site.values[0].name or "", "input" if site.results else "output", site.reason)
    return Kept(site.node.name or site.node.outputs[0].name or "", site.node.op_type, site.reason)
