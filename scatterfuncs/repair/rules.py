"""The faults that a single node can have, each with the smallest change that mends it."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from scatterfuncs.analysis import kernel_support, schemas
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.model_types import standard_opset, types_by_call
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.lowering.onnxruntime.missing_kernels import choose_carriers
from scatterfuncs.lowering.targets import Target
from scatterfuncs.opsets.convert import NEWEST_OPSET
from scatterfuncs.passes.constants import type_name
from scatterfuncs.repair import costs, gpu_rules
from scatterfuncs.repair.calls import SCATTERS
from scatterfuncs.repair.findings import Finding, Waivers, finding
from scatterfuncs.repair.scatter_rules import Fault, ScatterRules, reduction_of

_OLDEST_KERNELS = 7
_ROUNDING = ("Floor", "Ceil", "Round")


def node_faults(model: ir.Model, facts: Shapes, target: Target, waivers: Waivers) -> list[Fault]:
    """The faults of every node that runs. The user's functions that scatter must have been inlined."""
    faults = []
    live = set(_live_nodes(model.graph, facts))
    hazards = gpu_rules.own_hazards(model, facts) if target.suits_gpus else {}
    for scope, types in ((s, t) for s, calls in types_by_call(model, unused=False).items() for t in calls):
        opset = standard_opset(scope, model)
        for node in scope.all_nodes():
            found = [*_kernel_faults(node, types, opset)]
            if scope is model.graph and is_operator(node, *SCATTERS) and marks.scatter_kind(node) is None:
                rules = ScatterRules(node, facts, opset, target, waivers)
                own = rules.faults(found, is_live=node in live)
            else:
                own = [Fault(each) for each in (*found, *_target_faults(node, target, hazards.get(node)))]
            kept = [fault for fault in own if not waivers.ignores(fault.finding.rule, node)]
            if own and not kept:
                node.meta[marks.IGNORED] = True
            faults += kept
    return faults


def _live_nodes(graph: ir.Graph, facts: Shapes) -> Iterator[ir.Node]:
    """All but those in a branch that is known not to be taken."""
    for node in graph:
        yield node
        taken = facts.taken_branch(node)
        for inner in subgraphs(node) if taken is None else [taken]:
            yield from _live_nodes(inner, facts)


def _kernel_faults(node: ir.Node, types: Types, opset: int) -> Iterator[Finding]:
    opset = min(opset, NEWEST_OPSET)
    schema = schemas.schema_of(node, opset)
    if schema is None or schema.deprecated or opset < _OLDEST_KERNELS:
        return
    binding = schemas.bind(node, schema, types)
    if not binding or kernel_support.runs(node, schema, binding):
        return
    names = " and ".join(dict.fromkeys(map(type_name, binding.values())))
    reduction = f" with reduction {reduction_of(node)!r}" if is_operator(node, *SCATTERS) else ""
    cost = None
    if node.op_type in _ROUNDING and not binding["T"].is_floating_point():
        cost = costs.NOTHING
    elif (chosen := choose_carriers(node, schema, binding)) is not None:
        changed = {carrier.original for carrier in chosen.values() if carrier.dtype != carrier.original}
        cost = costs.casts(sum(types.get(v) in changed for v in (*node.inputs, *node.outputs) if v))
    elif node.op_type == "ReduceSum" and binding["T"] == ir.DataType.UINT64:
        cost = "the fix takes about 20 operators, which sum digit by digit"
    yield finding(
        "no-kernel", node, f"onnxruntime cannot run it{reduction} on {names} in opset {opset}", cost
    )


def _target_faults(node: ir.Node, target: Target, gpu_hazard: str | None) -> Iterator[Finding]:
    """The library's own scatters are mended by lowering their functions anew."""
    cost = f"the fix takes the operators of an export for {target.name}, up to about 100"
    if (
        not target.exact_scatter_nd
        and marks.scatter_kind(node) == marks.NATIVE_SCATTER
        and is_operator(node, "ScatterND")
    ):
        reason = "it was exported for the native target, and can lose updates on onnxruntime's threads"
        yield finding("lost-updates", node, reason, f"{cost}, and exactness may take several times as long")
    if gpu_hazard is not None:
        node.meta[marks.UNSAFE] = True
        yield finding(gpu_rules.RULE, node, gpu_hazard, cost)
    if not target.has_cast_like and is_operator(node, "CastLike"):
        yield finding("not-portable", node, "some back ends lack CastLike", costs.NOTHING)
    if not target.has_reductions and is_operator(node, *SCATTERS) and "reduction" in node.attributes:
        yield finding("not-portable", node, "some back ends lack or ignore the attribute reduction", cost)
