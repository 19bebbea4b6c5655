"""Examine a model, mend it, and examine the result for what is left."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedOpsetsPass, TopologicalSortPass

from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.export.pipeline import inline_functions, lower
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import reached
from scatterfuncs.graph.editing import Names, fold_branch
from scatterfuncs.graph.linking import complete_imports
from scatterfuncs.graph.nodes import subgraphs
from scatterfuncs.lowering.onnxruntime.missing_kernels import CastForMissingKernelsPass
from scatterfuncs.lowering.specialise_types import SpecialisePass
from scatterfuncs.lowering.targets import Target, target_named
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET
from scatterfuncs.opsets.legacy import raise_opset
from scatterfuncs.repair.calls import inline_scatters, restore_functions
from scatterfuncs.repair.casts import reconcile_casts
from scatterfuncs.repair.constants import cast_constants
from scatterfuncs.repair.declarations import correct_types, forget_false_shapes
from scatterfuncs.repair.findings import SUCCESSOR, Finding, Waivers, given_up, record_places
from scatterfuncs.repair.loading import EXPLAINING, load_findings
from scatterfuncs.repair.raising import lower_for_kernels
from scatterfuncs.repair.replacing import replace_scatters
from scatterfuncs.repair.rules import node_faults
from scatterfuncs.repair.scatter_rules import Fault, reduction_of
from scatterfuncs.repair.stored.definitions import restore_definitions
from scatterfuncs.repair.stored.format_2 import open_scripts


@dataclasses.dataclass(frozen=True)
class Repair:
    """The result of `repair`.

    Attributes:
        model: A new model that shares the given one's weights, or that very one if nothing was changed.
        findings: The faults of the given model.
        left: The faults of `model`.
    """

    model: ir.Model
    findings: tuple[Finding, ...]
    left: tuple[Finding, ...]

    @property
    def mended(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.mendable)


def examine(
    model: ir.Model,
    *,
    target: str = "onnxruntime",
    ignore: Iterable[str] = (),
    assume_unique: Iterable[str] = (),
) -> tuple[Finding, ...]:
    """`lint` for a model of any size. It is not modified, nor are its weights copied."""
    chosen, waivers = target_named(target), Waivers.checked(model, ignore, assume_unique)
    return _with_load_finding(model, chosen, waivers, _Draft(model, chosen, waivers).findings)


def repair(
    model: ir.Model,
    *,
    target: str = "onnxruntime",
    inline: bool | None = None,
    ignore: Iterable[str] = (),
    assume_unique: Iterable[str] = (),
) -> Repair:
    """`lint` and `rewrite` in one, for a model of any size. It is not modified, nor are its weights copied."""
    chosen = target_named(target)
    if inline not in (None, True, False):
        raise TypeError(f"inline must be True, False or None; got {inline!r}")
    inline = not model.functions if inline is None else inline
    waivers = Waivers.checked(model, ignore, assume_unique)
    result = _repair(model, chosen, waivers, inline=inline)
    if chosen.runs_kernels:
        if lower_for_kernels(lowered := result.model.clone(), inline=inline):
            result = dataclasses.replace(result, model=lowered)
    elif inline and result.model.functions:
        result = dataclasses.replace(result, model=result.model.clone())
        inline_functions(result.model)
    if inline and result.model is not model:
        RemoveUnusedOpsetsPass()(result.model)
    left = _with_load_finding(result.model, chosen, waivers, result.left)
    return Repair(result.model, left if result.model is model else result.findings, left)


def _with_load_finding(
    model: ir.Model, target: Target, waivers: Waivers, findings: tuple[Finding, ...]
) -> tuple[Finding, ...]:
    """Add why onnxruntime does not load the model, unless a rule explains that, even an ignored one."""
    if any(each.rule in EXPLAINING for each in findings) or not (
        unexplained := load_findings(model, waivers)
    ):
        return findings
    if waivers.ignore and any(each.rule in EXPLAINING for each in _Draft(model, target, Waivers()).findings):
        return findings
    return (*findings, *unexplained)


def _repair(model: ir.Model, target: Target, waivers: Waivers, *, inline: bool) -> Repair:
    draft = _Draft(model, target, waivers)
    findings = draft.findings
    if not any(finding.mendable for finding in findings):
        return Repair(model, findings, findings)
    obstacle, stuck = "", set()
    try:
        draft.mend(inline=inline)
    except (ValueError, TypeError, OSError) as error:
        # What examining mends is still worth having.
        obstacle, stuck = f"mending it fails because {error}", {fault.finding for fault in draft.faults}
        draft = _Draft(model, target, waivers)
    left = draft.findings_left()
    unmended = {(finding.rule, finding.node) for finding in left}
    findings = tuple(
        given_up(finding, obstacle)
        if finding in stuck or (finding.rule, finding.node) in unmended
        else finding
        for finding in findings
    )
    if not any(finding.mendable for finding in findings):
        return Repair(model, findings, findings)
    return Repair(draft.model, findings, tuple(given_up(finding, obstacle) for finding in left))


class _Draft:
    """A copy of a model, its findings, and the faults that the copy still has.

    Missing functions and mismatched types are mended on the way, since other faults hide behind them.
    """

    def __init__(
        self, model: ir.Model, target: Target, waivers: Waivers, *, has_places: bool = False
    ) -> None:
        self.model, self._target, self._waivers = model.clone(), target, waivers
        TopologicalSortPass()(self.model)
        if not has_places:
            record_places(self.model)
        findings = restore_functions(self.model, waivers)
        findings += open_scripts(self.model, waivers)
        inline_scatters(self.model)
        findings += reconcile_casts(self.model, waivers)
        findings += cast_constants(self.model, waivers)
        findings += correct_types(self.model, waivers)
        self._facts = Shapes(self.model)
        forget_false_shapes(self.model, self._facts)
        self.faults = node_faults(self.model, self._facts, self._target, self._waivers)
        if self._lowers_opset:
            reason = f"its opset is {self._opset}, and onnxruntime loads none above {NEWEST_OPSET}"
            cost = "the fix adds operators only for those that changed between the two"
            self.faults.append(Fault(Finding("new-opset", "", "", "the model", reason, cost=cost)))
        self._left: tuple[Finding, ...] | None = None
        self.findings = tuple(dict.fromkeys([*findings, *(fault.finding for fault in self.faults)]))

    @property
    def _opset(self) -> int:
        return standard_opset(self.model.graph, self.model)

    @property
    def _lowers_opset(self) -> bool:
        return self._opset > NEWEST_OPSET and not self._waivers.ignores("new-opset")

    def findings_left(self) -> tuple[Finding, ...]:
        """The faults of the mended model. Inlining changes none, so they are found before it, in fewer nodes."""
        if self._left is None:
            complete_imports(self.model)
            self._left = _Draft(self.model, self._target, self._waivers, has_places=True).findings
        return self._left

    def mend(self, *, inline: bool) -> None:
        model, ir_version = self.model, self.model.ir_version
        doomed = {fault.scatter.node for fault in self.faults if fault.scatter}
        is_stale = bool(doomed) and _fold_branches_around(model, doomed, self._facts)
        if doomed and self._opset < OLDEST_OPSET:
            raise_opset(model)
            is_stale = True
        facts = Shapes(model) if is_stale else self._facts
        faults = node_faults(model, facts, self._target, self._waivers) if is_stale else self.faults
        for node in (fault.respell for fault in faults if fault.respell):
            node.op_type = "ScatterElements" if node.op_type == "Scatter" else node.op_type
            if reduction_of(node) == "none":
                node.attributes.pop("reduction", None)
        scatters = [fault.scatter for fault in faults if fault.scatter]
        replaced = {scatter.node.outputs[0].name: scatter.node.name for scatter in scatters}
        if scatters:
            forget_false_shapes(model, facts)  # a folded branch may show more of them
            replace_scatters(model, scatters, facts)
        rules = {f.finding.rule for f in faults if f.finding.mendable and not f.respell}
        calls_library = any(function.domain == marks.DOMAIN for function in reached(model))
        if (opset := self._opset) >= OLDEST_OPSET and (
            calls_library or rules - {"no-kernel"} or self._lowers_opset
        ):
            restore_definitions(model, self._target)
            lower(
                model,
                target=self._target,
                opset=min(opset, NEWEST_OPSET),
                inline=inline,
                before_inlining=(lambda _: self.findings_left()) if inline else None,
            )
            if opset <= NEWEST_OPSET:
                model.ir_version = max(model.ir_version, ir_version)
        elif rules:
            SpecialisePass()(model)
            CastForMissingKernelsPass(installed=self._target.is_onnxruntime)(model)
        _hand_on_names(model, replaced)
        NameFixPass()(model)


def _fold_branches_around(model: ir.Model, nodes: set[ir.Node], facts: Shapes) -> bool:
    """Fold the known Ifs that enclose one of `nodes`, and return whether there was any.

    onnxruntime folds them too when it loads a model, and crashes if two of them enclose further control flow.
    """
    folded = [
        (node, taken)
        for node in model.graph.all_nodes()
        if (taken := facts.taken_branch(node)) is not None
        and any(not nodes.isdisjoint(graph.all_nodes()) for graph in subgraphs(node))
    ]
    names = Names(model.graph)
    for node, taken in reversed(folded):  # the inner ones first
        fold_branch(node, taken, names)
    return bool(folded)


def _hand_on_names(model: ir.Model, names: dict[str | None, str | None]) -> None:
    """Give each replaced node's name to the one that now makes its result."""
    for node in model.graph.all_nodes():
        if name := next((names[value.name] for value in node.outputs if value.name in names), None):
            node.name = f"{name}{SUCCESSOR}{node.name}" if marks.scatter_kind(node) else name
