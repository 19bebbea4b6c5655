"""What the runs of one comparison have shown so far."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scatterfuncs.equivalence.inputs.layouts import Layout
from scatterfuncs.equivalence.model.floats import float_info
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.report.findings import Tried
from scatterfuncs.equivalence.run.error_statistics import ErrorStatistics
from scatterfuncs.equivalence.run.pairing import Pairing, Result, is_vacuous

_SLOWDOWN = 100
"""A side that is out of time has failed only if the other was at least this many times faster."""


@dataclasses.dataclass(frozen=True)
class Finding:
    pairing: Pairing
    values: Sequence[Any]
    result: Result

    @property
    def reason(self) -> str:
        for position, how in self.result.mismatches.items():
            return f"output {self.pairing.sides[0].graph.outputs[position]} {how}"
        failed = self.result.outcomes[0].outputs is not None
        outcome = self.result.outcomes[failed]
        fails = "cannot be loaded" if outcome.unloadable else "fails"
        return f"{'ab'[failed]} {fails} where {'ba'[failed]} runs: {outcome.error}"


class Evidence:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.tried = Tried(seed=options.seed)
        self.notes: list[str] = []
        self.error = ""
        """Why the first set of inputs that ran on neither side failed."""
        self.unloadable = False
        self.random = False
        self.suspicion: Finding | None = None
        """A failure of one side that counts only if the two never run together."""
        self.layouts: list[Layout] = []
        """For each element type tried, the first shapes on which both sides ran."""
        self.statistics: dict[str, ErrorStatistics] = {}
        self.informative: set[str] = set()
        """The outputs that have held more than NaN."""
        self.worst: Finding | None = None
        """The run with the largest error so far."""
        self._largest = -1.0
        self._arms: tuple[set[int], set[int]] = set(), set()

    def record(
        self, pairing: Pairing, values: Sequence[Any], result: Result, *, doubtful: bool = False
    ) -> bool:
        """Count a run, and say whether it shows a difference."""
        differs = bool(result.mismatches)
        if result.ran == 1:
            failed, finished = sorted(result.outcomes, key=lambda outcome: outcome.outputs is not None)
            slow = failed.out_of_time and finished.seconds * _SLOWDOWN > pairing.limits.seconds
            differs = not (doubtful or slow or failed.out_of_memory)
            if not differs and not slow:
                self.suspicion = self.suspicion or Finding(pairing, values, result)
        if result.vacuous:
            self.tried.vacuous += 1
        elif result.ran == 2 or differs:
            self.tried.compared += 1
        else:
            self.tried.failed += 1
            errors = [f"{side}: {o.error}" for side, o in zip("ab", result.outcomes, strict=True) if o.error]
            if not self.error:
                self.error = "; ".join(errors)
                self.unloadable = all(outcome.unloadable for outcome in result.outcomes)
        if result.ran == 2:
            self.random |= result.random
            self._note_results(
                pairing, values, [v for outcome in result.outcomes for v in outcome.outputs or ()]
            )
            self.measure(pairing, values, result)
        if self.options.progress:
            self.options.progress(
                f"tried {self.tried.compared + self.tried.vacuous + self.tried.failed} sets of inputs"
            )
        return differs

    def measure(self, pairing: Pairing, values: Sequence[Any], result: Result) -> None:
        a, b = (outcome.outputs or [] for outcome in result.outcomes)
        outputs = {name: i for i, name in enumerate(pairing.sides[0].graph.outputs)} | {
            pairing.sides[0].graph.outputs[i]: i for i in result.mismatches
        }
        for name, i in outputs.items():
            if name not in self.statistics:
                self.statistics[name] = ErrorStatistics(pairing.tolerance)
            self.statistics[name].add(a[i], b[i], result.rounding.get(i))
            if name not in self.informative and not (is_vacuous(a[i]) and is_vacuous(b[i])):
                self.informative.add(name)
        largest = max((each.passing for each in self.statistics.values()), default=0.0)
        if result.is_evidence and largest > self._largest:
            self.worst, self._largest = Finding(pairing, values, result), largest

    def _note_results(self, pairing: Pairing, values: Sequence[Any], outputs: list[Any]) -> None:
        for output in outputs:
            if (
                isinstance(output, np.ndarray)
                and float_info(output.dtype)
                and pairing.tolerance.is_elementwise
            ):
                self.tried.tolerances[output.dtype.name] = pairing.tolerance.of(output.dtype)
        for i, (side, reached) in enumerate(zip("ab", self._arms, strict=True)):
            if len(reached) < (total := len(pairing.branches[i].arms)):
                reached |= pairing.arms_taken(i, values)
                self.tried.arms[side] = min(len(reached), total), total

    def has_reached_all(self) -> bool:
        return all(reached == total for reached, total in self.tried.arms.values())

    def describe(self, style: str, sizes: Mapping[str, int]) -> None:
        if style and style not in self.tried.values:
            self.tried.values.append(style)
        for symbol, size in sizes.items():
            self.tried.sizes[symbol] = sorted({*self.tried.sizes.get(symbol, ()), size})
