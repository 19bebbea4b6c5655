"""A model's functions: those that run, those that are missing, and those that hide a scatter."""

from __future__ import annotations

import functools

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.schemas import schema_of
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import holders_of, reached
from scatterfuncs.graph.editing import describe
from scatterfuncs.graph.linking import Linker, complete_imports
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.lowering.loops.in_place import undo_in_place
from scatterfuncs.repair import costs
from scatterfuncs.repair.findings import Finding, Waivers, finding
from scatterfuncs.repair.stored.missing import library_function

SCATTERS = ("Scatter", "ScatterElements", "ScatterND")


def restore_functions(model: ir.Model, waivers: Waivers) -> list[Finding]:
    """Put back the library's missing functions and any missing import, and report all that is missing."""
    findings = []
    linker = Linker(model)
    for scope in [model.graph, *(function.graph for function in reached(model))]:
        imported = {*scope.opset_imports}
        for node in scope.all_nodes():
            name = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
            if node.op_identifier() not in model.functions and not _is_known_operator(node):
                if waivers.ignores("missing-function", node):
                    continue
                function = library_function(model, node)
                reason = f"{name} is neither a function of the model nor an operator of ONNX or onnxruntime"
                cost = None if function is None else "the fix adds the function's operators"
                findings.append(finding("missing-function", node, reason, cost))
                if function is not None:
                    node.op_type = linker.add(function).name
            elif node.domain and node.domain not in imported and node.op_identifier() in model.functions:
                reason = f"it calls {name}, but that domain is not imported"
                if not waivers.ignores("missing-import", node):
                    findings.append(finding("missing-import", node, reason, costs.NOTHING))
    complete_imports(model)
    return findings


def _is_known_operator(node: ir.Node) -> bool:
    return onnx.defs.has(node.op_type, node.domain) or (node.domain, node.op_type) in _runtime_operators()


@functools.cache
def _runtime_operators() -> frozenset[tuple[str, str]]:
    from onnxruntime.capi import _pybind_state

    return frozenset((schema.domain, schema.name) for schema in _pybind_state.get_all_operator_schema())


def inline_scatters(model: ir.Model) -> None:
    """Inline the user's functions that scatter: only at a call are types, shapes and attributes known."""
    undo_in_place(model)
    holders = holders_of(
        model, lambda node: is_operator(node, *SCATTERS), lambda f: marks.TEMPLATE not in f.metadata_props
    )
    for key in holders:
        _adopt_opsets(model.functions[key], model)
    if holders:
        InlinePass(criteria=lambda function: function.identifier() in holders)(model)


def _adopt_opsets(function: ir.Function, model: ir.Model) -> None:
    own, opset = standard_opset(function, model), standard_opset(model.graph, model)
    for node in function.all_nodes():
        old, new = schema_of(node, own), schema_of(node, opset)
        if (old and old.since_version) != (new and new.since_version):
            raise ValueError(
                f"function {function.name!r} must have the model's opset, {opset}, since {describe(node)} "
                f"differs between the two; got {own}"
            )
    for domain in function.opset_imports:
        function.opset_imports[domain] = model.opset_imports[domain]
