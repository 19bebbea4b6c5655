"""`retype`."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterable
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir import DataType
from onnx_ir.passes.common import InlinePass, RemoveUnusedFunctionsPass

from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import SETTLED, mark_settled, model_types, standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.call_graph import all_nodes, scopes
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import label, turn_into
from scatterfuncs.graph.files import external_tensors, read_model, to_proto
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import made_by, reachable
from scatterfuncs.lowering.loops.in_place import undo_in_place
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.opsets.convert import OLDEST_OPSET
from scatterfuncs.opsets.legacy import raise_opset
from scatterfuncs.passes.constants import FLOATS, type_name
from scatterfuncs.repair.declarations import correct_types, forget_false_shapes
from scatterfuncs.repair.findings import Waivers
from scatterfuncs.retyping.apply import TYPE_ATTRIBUTES, apply_plan
from scatterfuncs.retyping.magnitudes import NotRunError, measure
from scatterfuncs.retyping.plan import Plan
from scatterfuncs.retyping.report import Kept, Retyping
from scatterfuncs.retyping.sites import Site

_TYPES = {type_name(dtype): dtype for dtype in FLOATS}
_KEPT = "scatterfuncs.keep"
_OLDEST_RAISED_OPSET = 9
_FREE_INITIALIZERS_IR_VERSION = 4


def retype(
    model: onnx.ModelProto | str | os.PathLike[str],
    to: str,
    *,
    keep_io_types: bool = False,
    keep: Iterable[str] = (),
    inputs: Any = None,
) -> onnx.ModelProto:
    """A new model that computes in another float type. A warning says what was kept and what lost digits.

    Weights, Casts, ConstantOfShape, subgraphs and functions are converted. A node keeps float32, between casts,
    if its kind is known to overflow or lose digits, if its values come near the type's limits when the model is
    run, or if its schema or onnxruntime demands that. Masks stay finite, and a tiny epsilon stays above zero.

    Args:
        model: A model, which is not modified, or the path of one. External data is read into the result.
        to: "float16", "bfloat16", "float32" or "float64".
        keep_io_types: Whether the model's inputs and outputs keep their types, behind casts.
        keep: Names of nodes, and operator types, that stay in float32. Naming a call, an If or a loop keeps all
            that is inside it.
        inputs: Samples to run the model on, in the forms that `compare` takes. By default they are generated, and
            the model is run only if the new type has a smaller range.

    Example:
        >>> model = onnx.parser.parse_model(
        ...     '<ir_version: 10, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
        ... )
        >>> sf.retype(model, "float64").graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
        True
    """
    dtype = float_type(to)
    edited = read_model(model)
    if isinstance(model, onnx.ModelProto) and (unread := external_tensors(edited)):
        raise ValueError(
            f"model must hold its weights, or be a path; got external data for {unread[0].name!r}"
        )
    result = retype_model(edited, dtype, keep_io_types=keep_io_types, keep=keep, inputs=inputs)
    if result.needs_attention:
        warnings.warn("\n".join(result.lines()), stacklevel=2)
    return to_proto(edited)


def float_type(to: object) -> DataType:
    if not isinstance(to, str) or to not in _TYPES:
        raise ValueError(f'to must be "float16", "bfloat16", "float32" or "float64"; got {to!r}')
    return _TYPES[to]


def retype_model(
    model: ir.Model,
    to: DataType,
    *,
    keep_io_types: bool = False,
    keep: Iterable[str] = (),
    inputs: Any = None,
) -> Retyping:
    """`retype` in place, for a model of any size whose nodes are in order."""
    undo_in_place(model)
    _modernise(model, to)
    unused = _take_unused_functions(model)
    _mark_kept(model, keep)
    correct_types(model, Waivers())
    forget_false_shapes(model, Shapes(model))
    for function in model.functions.values():
        function.metadata_props.pop(SETTLED, None)
    while True:
        SpecialisePass()(model)
        RemoveUnusedFunctionsPass()(model)
        if not (unshareable := set(filter(_takes_floats_as_attributes, model.functions.values()))):
            types = model_types(model)
            _spell_out_cast_like(model, types)
            plan = Plan(model, types, to)
            if not (unshareable := _called_with_data_and_indices(model, plan)):
                break
        InlinePass(criteria=unshareable.__contains__)(model)
    magnitudes, not_run = {}, ""
    # bfloat16 has the range of float32, so only float16 and float64 originals can leave a range.
    if (
        inputs is not None
        or to == DataType.FLOAT16
        or (to != DataType.DOUBLE and DataType.DOUBLE in types.values())
    ):
        try:
            magnitudes = measure(model, types, inputs)
        except NotRunError as error:
            not_run = str(error)
    named = {node for node in all_nodes(model) if node.metadata_props.pop(_KEPT, "")}
    plan.choose(magnitudes, named, keep_io_types=keep_io_types)
    kept = [_describe(site, plan) for site in plan.sites if site.reason and _has_other_type(site, plan)]
    losses, clipped = apply_plan(model, plan)
    types = model_types(model)
    for function in model.functions.values():
        mark_settled(function, types)
    for function in unused:
        model.functions.setdefault(function.identifier(), function)
    return Retyping(
        to, losses, clipped, list(dict.fromkeys(kept)), not_run, inputs is None and bool(magnitudes)
    )


def _mark_kept(model: ir.Model, keep: Iterable[str]) -> None:
    """Mark the nodes that `keep` names, and all inside them. The mark survives copying and inlining."""
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else list(keep)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"keep must be a list of node names and operator types; got {keep!r}")
    labels = {node: {node.op_type, label(node)} for node in all_nodes(model)}
    known = set().union(*labels.values())
    if unknown := [name for name in names if name not in known and not onnx.defs.has(name)]:
        raise ValueError(f"keep must name nodes of the model or operator types; got {unknown[0]!r}")

    def inside(node: ir.Node) -> Iterable[ir.Node]:
        return itertools.chain(model.functions.get(node.op_identifier(), ()), *subgraphs(node))

    for node in reachable((node for node, own in labels.items() if not own.isdisjoint(names)), inside):
        node.metadata_props[_KEPT] = "yes"


def _modernise(model: ir.Model, to: DataType) -> None:
    for scope in scopes(model):  # one with no standard operator may now get a Cast
        scope.opset_imports.setdefault("", standard_opset(scope, model) or OLDEST_OPSET)
    opset = model.opset_imports[""]
    if to == DataType.BFLOAT16 and opset < OLDEST_OPSET:  # the first in which Cast takes bfloat16
        if opset < _OLDEST_RAISED_OPSET:
            raise ValueError(
                f"model must have opset {_OLDEST_RAISED_OPSET} or later for bfloat16; got {opset}"
            )
        raise_opset(model)
    if model.ir_version < _FREE_INITIALIZERS_IR_VERSION:  # every weight had to be listed as an input
        model.ir_version = _FREE_INITIALIZERS_IR_VERSION
        for value in [value for value in model.graph.inputs if value.is_initializer()]:
            model.graph.inputs.remove(value)


def _take_unused_functions(model: ir.Model) -> list[ir.Function]:
    """Remove the functions that are never called. Returns them, and those that they call, to be put back."""
    before = dict(model.functions)
    RemoveUnusedFunctionsPass()(model)
    unused = [function for key, function in before.items() if key not in model.functions]
    callees = {node.op_identifier() for function in unused for node in function.all_nodes()}
    return unused + [function.clone() for key, function in model.functions.items() if key in callees]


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
    """Turn each CastLike into a Cast, since its second input may get another type than its result needs."""
    witnesses: list[ir.Value] = []
    for node in all_nodes(model):
        if is_operator(node, "CastLike") and types.get(node.outputs[0]) in FLOATS:
            witnesses += filter(None, node.inputs[1:])
            turn_into(node, "Cast", node.inputs[0], **node.attributes, to=int(types[node.outputs[0]]))
    remove_unused(value for value in witnesses if made_by(value, "Constant"))


def _has_other_type(site: Site, plan: Plan) -> bool:
    return any((site.dtype or plan.types[value]) != plan.to for value in site.values)


def _describe(site: Site, plan: Plan) -> Kept:
    why = site.reason, site in plan.at_risk
    if site.node is None:
        return Kept(site.values[0].name or "", "input" if site.results else "output", *why)
    return Kept(label(site.node), site.node.op_type, *why)
