"""The faults that a single node can have."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import onnx_ir as ir

from scatterfuncs import marks
from scatterfuncs.analysis import kernel_support
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.index_patterns import has_unique_indices, match_gather, match_rows
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.literals.constants import NUMBERS, type_name
from scatterfuncs.opsets.convert import NEWEST_OPSET
from scatterfuncs.repair.calls import SCATTERS
from scatterfuncs.repair.constants import typings
from scatterfuncs.repair.findings import Finding, finding
from scatterfuncs.repair.replacing import Scatter

_FIRST_OPSET = {"none": 0, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
_LIKELY_MEANT = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}
_SCATTER_REMOVED = 11
_OLDEST_KERNELS = 7


@dataclasses.dataclass(frozen=True)
class Fault:
    """A finding, and the scatter whose replacement mends it, if that is the way."""

    finding: Finding
    scatter: Scatter | None = None


def node_faults(model: ir.Model, target: str) -> list[Fault]:
    """The faults of every node that runs. The user's functions that scatter must have been inlined."""
    faults = []
    facts = None
    for scope, types in typings(model):
        opset = standard_opset(scope, model)
        for node in scope.all_nodes():
            found = [*_kernel_faults(node, types, opset), *_target_faults(node, target)]
            # The library's functions mend themselves when they are fitted to the target.
            if scope is model.graph and is_operator(node, *SCATTERS) and (found or not _is_ours(node)):
                facts = facts or Shapes(model)
                faults += _scatter_faults(node, found, facts, opset, target)
            else:
                faults += map(Fault, found)
    return faults


def _is_ours(node: ir.Node) -> bool:
    return marks.scatter_kind(node) is not None


def _reduction(node: ir.Node) -> str:
    return str(node.attributes["reduction"].value) if "reduction" in node.attributes else "none"


def _kernel_faults(node: ir.Node, types: Types, opset: int) -> Iterator[Finding]:
    opset = min(opset, NEWEST_OPSET)
    schema = kernel_support.schema_of(node, opset)
    if (
        schema is None
        or schema.deprecated
        or opset < _OLDEST_KERNELS
        or kernel_support.has_kernel(node, types, opset)
    ):
        return
    names = " and ".join(dict.fromkeys(map(type_name, kernel_support.bind(node, schema, types).values())))
    reduction = f" with reduction {_reduction(node)!r}" if is_operator(node, *SCATTERS) else ""
    if names:
        yield finding("no-kernel", node, f"onnxruntime cannot run it{reduction} on {names} in opset {opset}")


def _target_faults(node: ir.Node, target: str) -> Iterator[Finding]:
    is_native = marks.scatter_kind(node) == marks.NATIVE_SCATTER
    if target != "native" and is_native and is_operator(node, "ScatterND"):
        reason = "it was exported for the native target, and can lose updates on onnxruntime's threads"
        yield finding("lost-updates", node, reason)
    if target == "portable" and is_operator(node, "CastLike"):
        yield finding("not-portable", node, "some back ends lack CastLike")
    if target == "portable" and is_operator(node, *SCATTERS) and "reduction" in node.attributes:
        yield finding("not-portable", node, "some back ends lack or ignore the attribute reduction")


def _scatter_faults(
    node: ir.Node, found: list[Finding], facts: Shapes, opset: int, target: str
) -> list[Fault]:
    reduction = _reduction(node)
    if reduction not in _FIRST_OPSET or (reduction == "mean" and opset < _FIRST_OPSET["mean"]):
        advice = f"; ONNX's word is {_LIKELY_MEANT[reduction]!r}" if reduction in _LIKELY_MEANT else ""
        reason = f"opset {opset} has no reduction {reduction!r}, so onnxruntime overwrites instead{advice}"
        return [Fault(finding("unknown-reduction", node, reason, mendable=False))]
    if "reduction" in node.attributes and opset < (
        first := max(_FIRST_OPSET[reduction], _FIRST_OPSET["add"])
    ):
        reason = f"reduction {reduction!r} needs opset {first}, and the model has {opset}"
        found.append(finding("unknown-reduction", node, reason))
    if reduction == "mean":
        found.append(finding("no-kernel", node, "onnxruntime cannot run the reduction 'mean'"))
    if node.op_type == "Scatter" and opset >= _SCATTER_REMOVED:
        found.append(
            finding("removed-operator", node, f"ScatterElements replaced it in opset {_SCATTER_REMOVED}")
        )
    if len(node.inputs) != 3 or None in node.inputs:
        return [Fault(dataclasses.replace(each, mendable=False)) for each in found]

    if node.op_type == "ScatterND":
        scatter = Scatter(node, reduction, gather=match_gather(node.inputs[2], facts))
        if target != "native" and not _is_ours(node) and not has_unique_indices(node, facts):
            loss = "the last update may not win" if reduction == "none" else "updates can be lost"
            reason = f"onnxruntime splits the indices over threads, so where one repeats {loss}"
            found.append(finding("lost-updates", node, reason))
    else:
        scatter = Scatter(node, reduction, rows=match_rows(node, facts))
        if scatter.rows and not _is_ours(node):
            reason = "its index is expanded across whole rows, which are then scattered one element at a time"
            found.append(finding("slow-scatter", node, reason))
    dtype = facts[node.outputs[0]].dtype
    if dtype not in NUMBERS:
        kind = "its element type is not known" if dtype is None else f"no function takes {type_name(dtype)}"
        return [Fault(dataclasses.replace(f, reason=f"{f.reason}; {kind}", mendable=False)) for f in found]
    return [Fault(each, dataclasses.replace(scatter, dtype=dtype)) for each in found]
