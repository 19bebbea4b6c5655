"""Examine a model, mend it, and examine the result for what is left."""

from __future__ import annotations

import dataclasses

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, TopologicalSortPass

from scatterfuncs import marks
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.export.linking import complete_imports
from scatterfuncs.export.pipeline import lower
from scatterfuncs.lowering.onnxruntime.missing_kernels import CastForMissingKernelsPass
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.lowering.targets import check_target
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET
from scatterfuncs.opsets.legacy import raise_opset
from scatterfuncs.repair.calls import inline_scatters, reached, restore_functions
from scatterfuncs.repair.constants import cast_constants
from scatterfuncs.repair.definitions import restore_definitions
from scatterfuncs.repair.findings import Finding, record_places
from scatterfuncs.repair.replacing import replace_scatters
from scatterfuncs.repair.rules import Fault, node_faults


@dataclasses.dataclass(frozen=True)
class Repair:
    """The result of `repair`.

    Attributes:
        model: A new model that shares the given one's weights, or that very one if nothing was mended.
        findings: The faults of the given model.
        left: The faults of `model`.
    """

    model: ir.Model
    findings: tuple[Finding, ...]
    left: tuple[Finding, ...]

    @property
    def mended(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.mendable)


def repair(model: ir.Model, *, target: str = "onnxruntime") -> Repair:
    """`lint` and `rewrite` in one, for a model of any size. It is not modified, nor are its weights copied."""
    check_target(target)
    draft, findings, faults = _examine(model, target)
    if not any(finding.mendable for finding in findings):
        return Repair(model, findings, findings)
    obstacle = ""
    try:
        draft = _mend(draft, faults, target)
    except (ValueError, TypeError, OSError) as error:
        # What examining mends is still worth having.
        obstacle = f"; mending it fails because {error}"
        draft = _examine(model, target)[0]
    complete_imports(draft)
    left = _examine(draft, target)[1]
    unmended = {(finding.rule, finding.node) for finding in left}
    stuck = {fault.finding for fault in faults if obstacle}
    findings = tuple(
        _given_up(finding, obstacle)
        if finding in stuck or (finding.rule, finding.node) in unmended
        else finding
        for finding in findings
    )
    if not any(finding.mendable for finding in findings):
        return Repair(model, findings, findings)
    return Repair(draft, findings, tuple(_given_up(finding, obstacle) for finding in left))


def _given_up(finding: Finding, obstacle: str) -> Finding:
    if not finding.mendable:
        return finding
    return dataclasses.replace(finding, reason=finding.reason + obstacle, mendable=False)


def _examine(model: ir.Model, target: str) -> tuple[ir.Model, tuple[Finding, ...], list[Fault]]:
    """A copy, the findings, and those of them that the copy still has.

    Missing functions and constants' types are mended on the way, since other faults hide behind them.
    """
    TopologicalSortPass()(draft := model.clone())
    record_places(draft)
    findings = restore_functions(draft)
    inline_scatters(draft)
    findings += cast_constants(draft)
    faults = node_faults(draft, target)
    if (opset := standard_opset(draft.graph, draft)) > NEWEST_OPSET:
        reason = f"its opset is {opset}, and onnxruntime loads none above {NEWEST_OPSET}"
        faults.append(Fault(Finding("new-opset", "", "", "the model", reason)))
    findings += [fault.finding for fault in faults]
    return draft, tuple(dict.fromkeys(findings)), faults


def _mend(model: ir.Model, faults: list[Fault], target: str) -> ir.Model:
    opset, ir_version = standard_opset(model.graph, model), model.ir_version
    if opset < OLDEST_OPSET and any(fault.scatter for fault in faults):
        raise_opset(model)
        opset, faults = OLDEST_OPSET, node_faults(model, target)
    if scatters := [fault.scatter for fault in faults if fault.scatter]:
        forget_false_shapes(model)
        replace_scatters(model, scatters)
    rules = {fault.finding.rule for fault in faults if fault.finding.mendable}
    calls_library = any(function.domain == marks.DOMAIN for function in reached(model))
    if opset >= OLDEST_OPSET and (calls_library or rules - {"no-kernel"}):
        restore_definitions(model, target)
        model = lower(model, target=target, opset=min(opset, NEWEST_OPSET))
        if opset <= NEWEST_OPSET:
            model.ir_version = max(model.ir_version, ir_version)
    elif rules:
        SpecialisePass()(model)
        CastForMissingKernelsPass()(model)
    NameFixPass()(model)
    return model


def forget_false_shapes(model: ir.Model) -> None:
    """Drop the declared shapes of the wrong rank, which torch's TorchScript exporter leaves in branches."""
    shapes = Shapes(model)
    for value in (value for node in model.graph.all_nodes() for value in node.outputs):
        if (
            value not in model.graph.outputs
            and value.shape is not None
            and shapes[value].rank != len(value.shape)
        ):
            value.shape = None
