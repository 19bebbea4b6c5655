"""The search for inputs that tell two graphs apart."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx

from scatterfuncs.equivalence.inputs.layouts import MAX_ELEMENTS, Layouts, joint_axes
from scatterfuncs.equivalence.inputs.ranges import Ranges
from scatterfuncs.equivalence.inputs.roles import Uses
from scatterfuncs.equivalence.inputs.shrinking import shrink
from scatterfuncs.equivalence.inputs.trials import Trial, Trials, cannot_generate
from scatterfuncs.equivalence.inputs.user_inputs import input_names
from scatterfuncs.equivalence.inputs.values import COMPARED, ORDINARY, POSITIVE, STYLES, Constants
from scatterfuncs.equivalence.model.signatures import dimensions
from scatterfuncs.equivalence.run.evidence import Evidence, Finding
from scatterfuncs.equivalence.run.pairing import Pairing, Result
from scatterfuncs.equivalence.run.runner import Outcome

_WORK = 1_000_000
"""What one comparison may spend, where running a node on small inputs costs 1."""
_FEWEST_TRIALS, _MOST_TRIALS = 2 * len(STYLES), 16 * len(STYLES)
_MOST_TIMEOUTS = 6


class Search:
    """Tries one pair of typed graphs. `share` is its part of the work, if there are several such pairs."""

    def __init__(self, pairing: Pairing, evidence: Evidence, share: float, *, chose_types: bool) -> None:
        self._chose_types = chose_types
        self._ran = False
        self._pairing, self._evidence, self._options = pairing, evidence, evidence.options
        a, b = self._sides = pairing.sides
        self._rng = np.random.default_rng(self._options.seed)
        self._types = [t for t in a.input_types if t is not None]
        self._constants = Constants(a.form, b.form)
        self._ranges = Ranges(a, self._options.ranges, self._rng)
        evidence.tried.ranges |= self._ranges.bounds
        self._trials = Trials(self._types, [Uses(a), Uses(b)], self._constants, self._ranges, self._rng)
        self._layouts = self._layouts_for(a.input_types, b.input_types)
        self._elements = self._layouts.smallest().elements
        self._weights = max(side.weights for side in self._sides)
        cost = max(side.size for side in self._sides) + self._weights / 2000 + self._elements / 20
        affordable = min(_MOST_TRIALS * share, _WORK * share / (cost + 1))
        self._budget = self._options.trials or max(
            _FEWEST_TRIALS if cost < _WORK / 4 else 12, int(affordable)
        )
        self._working: list[Trial] = []
        self._hanging: list[str] = []

    def _layouts_for(self, *types: Sequence[onnx.TypeProto | None]) -> Layouts:
        axes = joint_axes(self._sides[0].graph.required, *types)
        return Layouts(axes, self._trials.uses, self._options.sizes, self._rng)

    def obstacle(self) -> str | None:
        return cannot_generate(self._sides[0].graph, self._elements)

    def run(self) -> Finding | None:
        limits = self._pairing.limits
        limits.memory = 2**31 + 256 * self._elements + 16 * self._weights
        if finding := self._explore():
            return finding
        if self._hanging and not self._working and limits.patience:  # perhaps slow rather than endless
            limits.patience, self._hanging = None, [""] * (_MOST_TIMEOUTS - 1)
            return self._explore()
        return None

    def _explore(self) -> Finding | None:
        for trial in self._candidates():
            result = self._pairing.judge(trial.values)
            if self._chose_types and any(outcome.no_kernel for outcome in result.outcomes):
                # A gap in the runtime, in a type that nobody asked for.
                self._evidence.record(self._pairing, trial.values, Result(_only_failures(result)))
                break
            if self._is_difference(trial, result):
                return self._shrunk(trial, result)
            if result.is_evidence and len(self._working) * (self._elements + 2**14) < 2**22:
                if not self._working:
                    self._evidence.layouts.append(trial.layout)
                self._working.append(trial)
            if all(outcome.unloadable for outcome in result.outcomes):
                break
            if any(outcome.out_of_time or outcome.out_of_memory for outcome in result.outcomes):
                self._hanging.append(trial.style)
                if len(self._hanging) >= _MOST_TIMEOUTS:
                    break
        return None

    def _is_difference(self, trial: Trial, result: Result) -> bool:
        self._ran = result.ran == 2
        guessed = False
        if result.ran == 1 and self._layouts.invents_ranks and not any(o.unloadable for o in result.outcomes):
            # Shapes that were only a guess may be ones for which the failing side was never meant.
            guessed = self._pairing.judge(self._trials.make(trial.layout, ORDINARY).values).ran < 2
        differs = self._evidence.record(self._pairing, trial.values, result, doubtful=guessed)
        if result.ran == 2 or differs:
            declared = {size for t in self._types for size in dimensions(t) or ()}
            sizes = trial.layout.sizes.items()
            self._evidence.describe(
                trial.style, {s: n for s, n in sizes if s in declared or not self._layouts.invents_ranks}
            )
        return differs

    def _candidates(self) -> Iterator[Trial]:
        """Each is judged before the next is made."""
        if not self._types:
            yield self._trials.make(self._layouts.smallest(), "")
        else:
            yield from self._first()
        if self._working and self._types:
            yield from self._styled(range(1, self._budget))
            yield from self._compared()
            yield from self._resized()
            for step in range(self._budget, 2 * self._budget):
                if not (self._options.trials or self._evidence.has_reached_all()):
                    yield from self._styled([step])
            yield from self._stretched()
        yield from self._overriding()

    def _first(self) -> Iterator[Trial]:
        """Ordinary values, until a set runs and gives results that are not NaN."""
        known = list(self._evidence.layouts)  # those that ran in another element type
        first_look = self._layouts.invents_ranks and not self._evidence.tried.failed
        for step in range(self._budget * (8 if first_look else 2)):
            style = (ORDINARY, POSITIVE, "tiny", "fractions", "signed zeros")[step % 5]
            if style not in self._hanging and not self._working:
                layout = (
                    known[step // 5] if step < 5 * len(known) else self._layouts.fresh(step, searching=True)
                )
                yield self._trials.make(layout, style, mixed=step > 15 and step % 2 == 0)
        if not self._working and self._evidence.tried.vacuous:  # perhaps only rarer values give numbers
            for step, style in enumerate(STYLES * 2):
                yield self._trials.make(self._layouts.fresh(step, searching=True), style)

    def _styled(self, steps: Iterable[int]) -> Iterator[Trial]:
        trials, rng = self._trials, self._rng
        for step in steps:
            style, mixed = STYLES[step % len(STYLES)], step // len(STYLES) % 2 == 1
            like = self._working[rng.integers(len(self._working))]
            if style not in self._hanging:
                # Not `step`, so that no style is tied to one kind of layout.
                ranks = like.layout if rng.random() < 0.5 else None
                layout = self._layouts.fresh(int(rng.integers(1, 1000)), searching=False, like=ranks)
                yield trials.make(layout, style, mixed=mixed)
            if not self._ran and style not in self._hanging:
                yield trials.make(like.layout, style, mixed=mixed, like=like if step % 5 else None)

    def _compared(self) -> Iterator[Trial]:
        """All inputs at once on numbers with which they are compared, for conditions that must all hold."""
        if sum(len(set(numbers)) for numbers in self._constants.tested.values()) > 1:
            for step in range(self._budget // 4):
                yield self._trials.make(self._working[step % len(self._working)].layout, COMPARED)

    def _resized(self) -> Iterator[Trial]:
        """Each symbol in turn, and then all together, at each notable size."""
        base = max((trial.layout for trial in self._working), key=lambda layout: min(len(layout.sizes), 3))
        symbols = self._layouts.free(base)
        largest = int(min(4096, max(16, 2e9 / (self._weights + 1)), 2e6 / self._sides[0].size))
        sizes = self._layouts.notable_sizes(self._constants, largest)
        groups = [[symbol] for symbol in symbols] + [symbols] * (len(symbols) > 1)
        layouts = [base.resized(group, size) for size in sizes for group in groups]
        most = min(MAX_ELEMENTS, max(min(2**19, 5e10 / (self._weights + 1)), 4 * base.elements))
        layouts = [layout for layout in layouts if layout.elements <= most]
        empty = [layout for layout in layouts if 0 in layout.sizes.values()]
        filled = [layout for layout in layouts if layout not in empty]
        bulky = list(self._layouts.bulky(base))[:6] if self._weights < 2**16 else []
        for layout in (*filled[: self._budget], *empty[: self._budget // 4], *bulky):
            if layout in bulky and self._evidence.has_reached_all():
                return
            arms = dict(self._evidence.tried.arms)
            yield self._trials.make(layout, ORDINARY if ORDINARY not in self._hanging else POSITIVE)
            if self._evidence.tried.arms != arms:  # no other values have been through this arm
                yield from (
                    self._trials.make(layout, style) for style in STYLES if style not in self._hanging
                )

    def _overriding(self) -> Iterator[Trial]:
        """Other values for the inputs that have a default, if both sides have the same ones."""
        a, b = (
            [side.graph.defaults[n].value for n in input_names(side.graph)[len(self._types) :]]
            for side in self._sides
        )
        if not self._working or not a or [t.key for t in a] != [t.key for t in b] or self._weights > 2**24:
            return
        defaults = [tensor.array() if hasattr(tensor, "array") else None for tensor in a]
        fed = [
            np.asarray(array * self._rng.uniform(0.5, 1.5, array.shape) + self._rng.random(), array.dtype)
            if array is not None and array.dtype.kind == "f"
            else None
            for array in defaults
        ]
        # Others one at a time, since some may be shapes or axes that allow no other value.
        changes = [
            [
                np.asarray(~array if array.dtype == bool else array + step) if j == i else None
                for j in range(len(a))
            ]
            for step in (1, 2)
            for i, array in enumerate(defaults)
            if array is not None and array.dtype.kind in "iub"
        ]
        trial = self._working[0]
        for values in [fed, *changes[: max(16, self._budget // 4)]]:
            yield Trial(self._ranges.applied([*trial.values, *values]), trial.layout, "overridden defaults")

    def _stretched(self) -> Iterator[Trial]:
        """Shapes that only one side declares, where the other fixes a size."""
        for side, other in (self._sides, self._sides[::-1]):
            shapes = zip(map(dimensions, side.input_types), map(dimensions, other.input_types), strict=True)
            pairs = [pair for own, theirs in shapes for pair in zip(own or (), theirs or (), strict=False)]
            if any(not isinstance(own, int) and isinstance(fixed, int) for own, fixed in pairs):
                layouts = self._layouts_for(side.input_types)
                for step in range(len(STYLES)):
                    yield self._trials.make(layouts.fresh(step, searching=False), ORDINARY)

    def _shrunk(self, trial: Trial, result: Result) -> Finding:
        def kind(result: Result) -> list[object]:
            return [bool(result.mismatches), *(outcome.outputs is None for outcome in result.outcomes)]

        found = Finding(self._pairing, trial.values, result)
        if any(outcome.out_of_time for outcome in result.outcomes):
            return found

        def differs(candidate: Trial) -> bool:
            nonlocal found
            if not self._ranges.admit(candidate.values):
                return False
            new = self._pairing.judge(candidate.values)
            if same := kind(new) == kind(result) and not any(outcome.out_of_time for outcome in new.outcomes):
                found = Finding(self._pairing, candidate.values, new)
            return same

        # With shorter axes, a side could fail for some other reason than the one that was found.
        resizable = (
            result.ran == 2 or not any(self._trials.uses) or any(o.unloadable for o in result.outcomes)
        )
        symbols = self._layouts.free(trial.layout) if resizable else []
        shrink(trial, symbols, self._trials.uses, differs, self._budget // 2)
        return found


def _only_failures(result: Result) -> tuple[Outcome, ...]:
    return tuple(dataclasses.replace(outcome, outputs=None) for outcome in result.outcomes)
