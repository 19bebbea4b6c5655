"""Runs two graphs, and gives the verdict."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.inputs.element_types import type_choices
from scatterfuncs.equivalence.inputs.roles import Uses
from scatterfuncs.equivalence.inputs.user_inputs import feeds_of, type_of
from scatterfuncs.equivalence.model.formatting import listed
from scatterfuncs.equivalence.model.signatures import element_type, is_open, type_name
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.report.counterexample import Counterexample
from scatterfuncs.equivalence.report.report import Report
from scatterfuncs.equivalence.run.correspondence import differ_in_precision
from scatterfuncs.equivalence.run.divergence import first_divergence
from scatterfuncs.equivalence.run.error_profile import error_profile
from scatterfuncs.equivalence.run.evidence import Evidence, Finding
from scatterfuncs.equivalence.run.pairing import Limits, Pairing
from scatterfuncs.equivalence.run.search import Search
from scatterfuncs.errors import LiteralError

Types = Sequence[onnx.TypeProto | None]


def execute(
    sides: Sequence[Side], given: list[list[Any]] | None, options: Options, pairing: Callable[..., Pairing]
) -> Report:
    execution = _Execution(sides, options, pairing)
    with execution.stack:
        finding = execution.generated() if given is None else execution.given(given)
        report = execution.report(finding, given=given is not None)
    evidence = execution.evidence
    errors = {name: statistics.summary() for name, statistics in evidence.statistics.items()}
    return dataclasses.replace(report, errors=errors, tried=evidence.tried, notes=tuple(evidence.notes))


class _Execution:
    def __init__(self, sides: Sequence[Side], options: Options, pairing: Callable[..., Pairing]) -> None:
        self._sides, self._options, self._paired = sides, options, pairing
        self._generic = any(map(is_open, sides[0].input_types))
        self._obstacle = ""
        self.evidence = Evidence(options)
        self.stack = contextlib.ExitStack()

    def _pairing(self, types: Types, *, generated: bool) -> Pairing:
        sides = [side.typed(types).runnable() for side in self._sides]
        loops = generated and any(node.op == "Loop" for side in sides for node in side.graph.walk())
        work = max(side.size / 1e4 + side.weights / 1e7 for side in sides)
        seconds = self._options.timeout or (3 if loops else 120) + work
        limits = Limits(seconds, patience=min(seconds, 0.2 + work / 10) if loops else None)
        return self._paired(sides, self._options, limits, self.stack)

    def given(self, sets: list[list[Any]]) -> Finding | None:
        pairings: dict[tuple[int, ...], Pairing] = {}
        first = None
        for values in sets:
            arrays = values[: len(self._sides[0].input_types)]
            elements = tuple(element_type(type_of(v)) if isinstance(v, np.ndarray) else 0 for v in arrays)
            if elements not in pairings:
                types = [onnx.helper.make_tensor_type_proto(element, None) for element in elements]
                pairings[elements] = self._pairing(types, generated=False)
            result = pairings[elements].judge(values)
            self.evidence.describe("as given", {})
            if self.evidence.record(pairings[elements], values, result):
                first = first or Finding(pairings[elements], values, result)
        return first

    def generated(self) -> Finding | None:
        choices: Sequence[Types] = [self._sides[0].input_types]
        if self._generic:
            uses = [x + y for x, y in zip(*(Uses(side).by_input for side in self._sides), strict=True)]
            choices = type_choices(self._sides, uses)
        untried = []
        for types in choices:
            label = ", ".join(dict.fromkeys(type_name(element_type(t)) for t in types if t is not None))
            before = self.evidence.tried.compared
            try:
                pairing = self._pairing(types, generated=True)
            except LiteralError as error:
                if not self._generic:
                    raise
                self.evidence.error = self.evidence.error or str(error)
                untried.append(label)
                continue
            search = Search(pairing, self.evidence, share=1 / min(len(choices), 4), chose_types=self._generic)
            if obstacle := search.obstacle():
                self._obstacle = obstacle
                return None
            finding = search.run()
            if self._generic:
                ran = self.evidence.tried.compared > before
                (self.evidence.tried.element_types if ran else untried).append(label)
            if finding:
                return finding
        if untried and self.evidence.tried.compared:
            self.evidence.notes.append(f"they could not be run in these types: {'; '.join(untried)}")
        return None

    def report(self, finding: Finding | None, *, given: bool) -> Report:
        evidence = self.evidence
        if not finding and evidence.suspicion:
            if evidence.tried.compared:
                reason = evidence.suspicion.reason
                evidence.notes.append(
                    f"not counted, as it may be due to a guessed shape or a limit: {reason}"
                )
            else:
                finding = evidence.suspicion
        if finding:
            return self._different(finding)
        if not evidence.tried.compared and evidence.tried.vacuous:
            return Report(
                "unknown",
                "on every input tried, the outputs in question are NaN or empty on both sides;"
                " pass inputs or ranges on which they are not",
            )
        if not evidence.tried.compared:
            advice = "" if evidence.unloadable else "; pass inputs on which they run"
            return Report("unknown", self._obstacle or f"neither could be run{advice} ({evidence.error})")
        if evidence.random:
            return Report(
                "unknown", "both draw random numbers without a seed, so their values cannot be compared"
            )
        if blank := [name for name in evidence.statistics if name not in evidence.informative]:
            evidence.notes.append(
                f"these outputs were NaN or empty in every run, so are untested: {listed(blank)}"
            )
        report = Report("agrees", "the structure differs, and no input tried tells them apart")
        if not given and evidence.worst and differ_in_precision(*evidence.worst.pairing.sides):
            return self._profiled(report, evidence.worst)
        return report

    def _profiled(self, report: Report, finding: Finding) -> Report:
        if self._options.progress:
            self._options.progress("measuring the error of inner values")
        profile, jump = error_profile(finding.pairing, finding.values, list(finding.result.mismatches))
        return dataclasses.replace(report, profile=profile, error_jump=jump)

    def _different(self, finding: Finding) -> Report:
        counterexample = Counterexample(feeds_of(finding.pairing.sides[0].graph, finding.values))
        report = Report("different", finding.reason, counterexample=counterexample)
        if not finding.result.mismatches:
            return report
        if located := finding.pairing.located(finding.values, finding.result):
            return dataclasses.replace(report, first_divergence=located)
        a, b = finding.pairing.sides
        if a.form.outputs != b.form.outputs:  # else only the back ends differ
            report = self._profiled(report, finding)
        if (jump := report.error_jump) and differ_in_precision(a, b):
            # Nearly every value differs a little, and the first to do so is merely the first to be rounded.
            if self.evidence.tried.values[-1:] in (["large"], ["tiny"], ["NaN and infinities"]):
                self.evidence.notes.append(
                    "these inputs are extreme; pass ranges or inputs to measure usual ones"
                )
            how = f"a has {jump.a.op_type} where b has {jump.b.op_type}"
            # A quantised layer ends in the Mul by its scale, which is no change of operator.
            changed = (
                dataclasses.replace(jump, how=how) if jump.b.op_type not in (jump.a.op_type, "Mul") else None
            )
            return dataclasses.replace(report, first_difference=changed, first_divergence=jump)
        divergence = first_divergence(finding.pairing, finding.values, list(finding.result.mismatches))
        return dataclasses.replace(report, first_divergence=divergence)
