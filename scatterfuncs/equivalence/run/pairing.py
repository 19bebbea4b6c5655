"""Runs both sides on one set of inputs and judges the results."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.inputs.user_inputs import feeds_of
from scatterfuncs.equivalence.model.floats import float_info, widened
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.options import Options
from scatterfuncs.equivalence.report.findings import Difference
from scatterfuncs.equivalence.run import rounding
from scatterfuncs.equivalence.run.branch_coverage import Branches
from scatterfuncs.equivalence.run.executable import Executable
from scatterfuncs.equivalence.run.runner import Outcome
from scatterfuncs.equivalence.run.tolerance import Tolerance

_DRAWS = 48
_MOST_STEPS = 8192
_WIDEST_SHAKEN = 128
_LARGEST_SHAKEN = 2000
"""The most operands of inexact nodes for which rounding is measured. Beyond that it is bounded by their number."""


@dataclasses.dataclass
class Limits:
    seconds: float
    memory: int | None = None
    patience: float | None = None
    """A shorter time after which a run is given up, if the other side has not finished either."""


@dataclasses.dataclass(frozen=True)
class Result:
    outcomes: tuple[Outcome, ...]
    mismatches: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """How outputs differ, by their position."""
    random: bool = False
    """Whether some output is random on both sides, and so could not be compared."""
    rounding: Mapping[int, Any] = dataclasses.field(default_factory=dict)
    """The allowance for rounding, for the outputs that the tolerance alone did not cover."""
    vacuous: bool = False
    """Whether the outputs that could have differed are all NaN or empty, on both sides."""

    @property
    def is_evidence(self) -> bool:
        return self.ran == 2 and not self.vacuous

    @property
    def ran(self) -> int:
        return sum(outcome.outputs is not None for outcome in self.outcomes)


class Pairing:
    """`graphs` are the sides' own, or the same with other outputs."""

    def __init__(
        self,
        sides: Sequence[Side],
        options: Options,
        limits: Limits,
        stack: contextlib.ExitStack,
        graphs: Sequence[Graph] = (),
    ) -> None:
        self.sides, self.options, self.limits, self.stack = sides, options, limits, stack
        self.tolerance = options.tolerance
        self._graphs = graphs or [side.graph for side in sides]
        self._plain = [Executable(sides[i], self._graphs[i], stack, options.backends[i]) for i in (0, 1)]

    def judge_inner(self, graphs: Sequence[Graph], values: Sequence[Any]) -> Result:
        """One run of graphs that were made from the two sides."""
        with contextlib.ExitStack() as stack:
            return Pairing(self.sides, self.options, self.limits, stack, graphs).judge(values)

    def located(self, values: Sequence[Any], result: Result) -> Difference | None:
        """Where the results go wrong, if one side is no graph and so has its own way to find that."""
        return None

    def _run(
        self,
        executables: Sequence[Executable],
        i: int,
        values: Sequence[Any],
        seconds: float,
        more: Any = (),
        seed: int = 1,
    ) -> Outcome:
        feeds = feeds_of(self._graphs[i], values) | dict(more)
        return executables[i].run(
            feeds, seconds, self.limits.memory, seed if self.sides[i].is_random else None
        )

    def _run_both(
        self, executables: Sequence[Executable], values: Sequence[Any], seconds: float, more: Any = ()
    ) -> list[Outcome]:
        if not any(executable.lane for executable in executables):
            return [self._run(executables, i, values, seconds, more) for i in range(len(executables))]
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            second = pool.submit(self._run, executables, 1, values, seconds, more)
            return [self._run(executables, 0, values, seconds, more), second.result()]

    def judge(self, values: Sequence[Any]) -> Result:
        limits = self.limits
        outcomes = self._run_both(self._plain, values, limits.patience or limits.seconds)
        for i in (0, 1):
            if limits.patience and outcomes[i].out_of_time and outcomes[1 - i].outputs is not None:
                outcomes[i] = self._run(self._plain, i, values, limits.seconds)
        a, b = (outcome.outputs for outcome in outcomes)
        if a is None or b is None:
            return Result(tuple(outcomes))
        if limits.patience:
            slowest = max(outcome.seconds for outcome in outcomes)
            limits.patience = min(limits.seconds, max(limits.patience, 10 * slowest))
        found = {i: how for i, how in enumerate(map(self.tolerance.mismatch, a, b)) if how}
        random: set[int] = set()
        if found and all(side.is_random for side in self.sides):
            random = self._random(0, values, a) & self._random(1, values, b) & found.keys()
            found = {i: how for i, how in found.items() if i not in random}
        allowances: dict[int, Any] = {}
        found = found and self._beyond_rounding(found, values, (a, b), allowances)
        vacuous = bool(a) and not found and all(is_vacuous(a[i]) for i in self.unproved)
        return Result(tuple(outcomes), found, bool(random), allowances, vacuous)

    @functools.cached_property
    def unproved(self) -> list[int]:
        """The outputs that are not proved the same or, if there are none, all."""
        a, b = (
            [side.form.values.get(n) for n in g.outputs]
            for side, g in zip(self.sides, self._graphs, strict=True)
        )
        return [i for i, (p, q) in enumerate(zip(a, b, strict=True)) if p != q] or list(range(len(a)))

    def _random(self, i: int, values: Sequence[Any], outputs: list[Any]) -> set[int]:
        """The outputs that change with the runtime's seed."""
        reruns = (self._run(self._plain, i, values, self.limits.seconds, seed=7919 * n) for n in range(1, 17))
        return {
            position
            for rerun in reruns
            for position, how in enumerate(map(self.tolerance.mismatch, outputs, rerun.outputs or ()))
            if how
        }

    @functools.cached_property
    def _roundings(self) -> int:
        return max(sum(len(node.inputs) for node in rounding.inexact_nodes(side)) for side in self.sides)

    @functools.cached_property
    def _steps(self) -> int:
        """Where rounding cannot be measured: how many units in the last place it may come to."""
        return 16 if rounding.is_one_edit(self.sides) else min(self._roundings + 64, _MOST_STEPS)

    @functools.cached_property
    def _baseline(self) -> list[Executable]:
        return [Executable(*pair, self.stack) for pair in zip(self.sides, self._graphs, strict=True)]

    @functools.cached_property
    def _shaken(self) -> list[Executable]:
        widths = (len(node.inputs) for side in self.sides for node in rounding.inexact_nodes(side))
        if self._roundings > _LARGEST_SHAKEN or max(widths, default=0) > _WIDEST_SHAKEN:
            return []
        error = rounding.shared_error(self.sides)
        pairs = zip(self.sides, self._graphs, strict=True)
        return [Executable(side, rounding.shaken(side, graph, error), self.stack) for side, graph in pairs]

    def _beyond_rounding(
        self,
        found: dict[int, str],
        values: Sequence[Any],
        outputs: tuple[list[Any], list[Any]],
        allowances: dict[int, Any],
    ) -> dict[int, str]:
        """The mismatches that rounding does not account for. What it allows goes into `allowances`."""
        a, b = outputs
        mismatch = self.tolerance.mismatch
        well_scaled = all(map(_is_well_scaled, values))
        real = {i: how for i, how in found.items() if _is_gross(a[i], b[i], self.tolerance, well_scaled)}
        doubtful: dict[int, Any] = dict.fromkeys(found.keys() - real.keys())
        # Rounding is measured on the default back end alone, so that a fault of another cannot excuse itself.
        baseline: Sequence[Any] = outputs
        if doubtful and any(self.options.backends):
            baseline = [run.outputs for run in self._run_both(self._baseline, values, self.limits.seconds)]
        for number in range(_DRAWS):
            if not doubtful:
                break
            controls = rounding.draw(number)
            seconds = 20 * self.limits.seconds
            runs = self._run_both(self._shaken, values, seconds, controls)
            if number == 0 and not any(run.outputs for run in runs):
                allowances |= {i: _bound(a[i], self._steps) for i in doubtful}
                bounded = {i: mismatch(a[i], b[i], allowances[i]) for i in doubtful}
                return real | {i: how for i, how in bounded.items() if how}
            for plain, run in zip(baseline, runs, strict=True):
                if plain and run.outputs:
                    doubtful = {i: rounding.movement(plain[i], run.outputs[i], doubtful[i]) for i in doubtful}
            allowances |= doubtful
            # The more draws there have been, the less the allowance can still grow.
            margin = 1 if number == _DRAWS - 1 else 4 if number >= 12 else 1000 if number >= 3 else None
            for i, allowance in list(doubtful.items()):
                if not (how := mismatch(a[i], b[i], allowance)):
                    del doubtful[i]
                elif margin and mismatch(a[i], b[i], _scaled(allowance, margin)):
                    real[i] = how
                    del doubtful[i]
        return dict(sorted(real.items()))

    def outputs_of(
        self, i: int, graph: Graph, values: Sequence[Any], more: dict[str, Any]
    ) -> list[Any] | None:
        """One run of a graph that was made from side `i`."""
        with contextlib.ExitStack() as stack:
            executable = Executable(self.sides[i], graph, stack, self.options.backends[i])
            return self._run([executable] * 2, i, values, 4 * self.limits.seconds, more).outputs

    @functools.cached_property
    def branches(self) -> list[Branches]:
        return [Branches(graph) for graph in self._graphs]

    @functools.cached_property
    def _traced(self) -> list[Executable]:
        return [
            Executable(side, each.traced, self.stack)
            for side, each in zip(self.sides, self.branches, strict=True)
        ]

    def arms_taken(self, i: int, values: Sequence[Any]) -> set[int]:
        outputs = (
            self._run(self._traced, i, values, self.limits.seconds).outputs if self.branches[i].arms else None
        )
        return set(np.flatnonzero(outputs[0]).tolist()) if outputs else set()


def is_vacuous(output: Any) -> bool:
    """Whether an output holds nothing but NaN."""
    if isinstance(output, list):
        return all(map(is_vacuous, output))
    if not isinstance(output, np.ndarray):
        return False
    return not output.size or bool(float_info(output.dtype) and np.isnan(output).all())


def _scaled(allowance: Any, factor: float) -> Any:
    if isinstance(allowance, list):
        return [_scaled(item, factor) for item in allowance]
    with np.errstate(over="ignore"):
        return None if allowance is None else allowance * factor


def _scale(array: np.ndarray) -> float:
    sizes = abs(widened(array))
    return float(sizes[np.isfinite(sizes)].max(initial=1.0))


def _bound(output: Any, steps: int) -> Any:
    if isinstance(output, list):
        return [_bound(item, steps) for item in output]
    info = float_info(output.dtype) if isinstance(output, np.ndarray) else None
    return info and min(steps * float(info.eps), float(info.eps) ** (1 / 3)) * _scale(output)


def _is_well_scaled(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or not float_info(value.dtype):
        return not isinstance(value, list)
    return _scale(value) <= 16 and (
        value.size < 2 or len(np.unique(widened(value.flat[:64]))) > min(value.size, 64) // 2
    )


def _is_gross(a: Any, b: Any, tolerance: Tolerance, well_scaled: bool) -> bool:
    """Whether no account of rounding could excuse the difference."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return any(_is_gross(x, y, tolerance, well_scaled) for x, y in zip(a, b, strict=True))
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return bool(tolerance.mismatch(a, b))
    if tolerance.mismatch(a, b, np.array(np.inf)):
        return True
    if not well_scaled or not a.size or not float_info(a.dtype) or a.dtype != b.dtype:
        return False
    # Most elements losing two thirds of their digits on harmless inputs is a fault, whatever its cause.
    with np.errstate(all="ignore"):
        apart = abs(widened(a) - widened(b)) > float(float_info(a.dtype).eps) ** (1 / 3) * _scale(a)
    return bool(apart.mean() > 0.5)
