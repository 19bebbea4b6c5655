"""Turn a linked model with typed inputs into one that a target runs."""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs import marks
from scatterfuncs.analysis.model_types import scopes
from scatterfuncs.export.endings import mark_endings
from scatterfuncs.export.linking import complete_imports
from scatterfuncs.export.sharing import share_work
from scatterfuncs.export.survey import survey
from scatterfuncs.export.targets import select_target
from scatterfuncs.literals.check import PROMOTED
from scatterfuncs.literals.fold_cast_like import FoldCastLikePass
from scatterfuncs.lowering.legalize_types import LegalizeTypesPass
from scatterfuncs.lowering.onnxruntime.separate_levels import SeparateLevelsPass
from scatterfuncs.lowering.onnxruntime.shield_captures import shield_captures, unshield_captures


def settle(model: ir.Model, *, target: str, opset: int) -> ir.Model:
    """Check the variants' arguments, share their work, and fit the functions to the types, target and opset.

    `model` is used up: the result may be it or an edited copy.
    """
    legalize_types = LegalizeTypesPass(opset)
    complete_imports(model)
    _pass_defaults(model)
    for graph in _library_graphs(model):
        unshield_captures(graph)
    if found := survey(model):
        found.check()
        mark_endings(model, found)
        model = share_work(model, found)
    select_target(model, target, opset)
    complete_imports(model)
    legalize_types(model)
    if target == "portable":
        FoldCastLikePass()(model)
    guard_against_onnxruntime(model)
    for scope in scopes(model):
        for node in scope.all_nodes():
            # Literals have been checked, so where they were written no longer matters.
            node.metadata_props.pop(marks.LITERAL, None)
            node.metadata_props.pop(PROMOTED, None)
    return model


def guard_against_onnxruntime(model: ir.Model) -> None:
    """Steer clear of the faults of onnxruntime's inliner and of its folding of If."""
    for graph in _library_graphs(model):
        shield_captures(graph)
    SeparateLevelsPass()(model)
    complete_imports(model)


def _library_graphs(model: ir.Model) -> list[ir.Graph]:
    return [function.graph for function in model.functions.values() if function.domain == marks.DOMAIN]


def _pass_defaults(model: ir.Model) -> None:
    """Move each function's attribute defaults to its calls, since ONNX's evaluator and inliner miss them."""
    for node in (node for scope in scopes(model) for node in scope.all_nodes()):
        if (callee := model.functions.get(node.op_identifier())) is not None:
            for name, default in callee.attributes.items():
                if default.value is not None and name not in node.attributes:
                    node.attributes[name] = default
    for function in model.functions.values():
        for name, default in list(function.attributes.items()):
            function.attributes[name] = ir.Attr(name, default.type, None)
