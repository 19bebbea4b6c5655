"""What a comparison found, for people and as JSON."""

from __future__ import annotations

import dataclasses
import json
import textwrap
from typing import Any, Literal

import numpy as np

from scatterfuncs.equivalence.model.formatting import listed, printable, value_text
from scatterfuncs.equivalence.report.counterexample import Counterexample
from scatterfuncs.equivalence.report.excerpts import Box

Verdict = Literal["identical", "equivalent", "agrees", "unknown", "different"]
VERDICTS: tuple[Verdict, ...] = ("identical", "equivalent", "agrees", "unknown", "different")
"""Strongest first."""

_JSON_ELEMENTS = 4096
_WIDTH = 100
_MOST_OUTPUTS = 6
_MOST_RANKED = 5


@dataclasses.dataclass(frozen=True)
class Place:
    """A node, a constant or an input on one side."""

    op_type: str
    node: str
    value: str
    scope: str
    """The calls and subgraphs that lead to it."""
    text: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    excerpt: tuple[Box, ...] = dataclasses.field(default=(), repr=False, compare=False)

    def _lines(self, side: str) -> list[str]:
        steps = self.scope.split(" > ")
        scope = " > ".join(steps if len(steps) <= 3 else [steps[0], "...", *steps[-2:]])
        where = ", ".join(filter(None, [self.node and f"node {self.node}", scope and f"in {scope}"]))
        marked = [f"> {self.text}", *([f"    ({where})"] if where else [])]
        if len(self.text) + len(where) < _WIDTH - 12:
            marked = ["".join(marked)]
        lines = [*(f"  {line}" for line in self.before), *marked, *(f"  {line}" for line in self.after)]
        return [f"  {'  ' if i else side + ':'} {line}" for i, line in enumerate(lines)]


@dataclasses.dataclass(frozen=True)
class Difference:
    """A pair of places that play the same part, and how they differ."""

    how: str
    a: Place
    b: Place

    def _lines(self) -> list[str]:
        return [self.how, *self.a._lines("a"), *self.b._lines("b")]

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))


@dataclasses.dataclass(frozen=True)
class OutputError:
    """The error of one output, over all the inputs tried."""

    finite: int
    """The elements that are finite on both sides. The errors are those of these elements."""
    unmatched: int
    """The elements in which one side has a NaN or an infinity that the other has not."""
    max_absolute: float
    max_relative: float
    """Relative to the larger of the two values, as `rtol` is."""
    percentiles: dict[int, float]
    """Of the absolute error."""
    cosine: float | None
    """The lowest cosine similarity in any one run; None if a side was always zero."""
    rounding: float
    """The largest allowance for rounding that went to an element outside `rtol` and `atol`."""
    passing_tolerance: float | None
    """What passes if given as both `rtol` and `atol`; None if nothing would."""

    def _cells(self) -> dict[str, str]:
        unmatched = f", {self.unmatched:,} unmatched" if self.unmatched else ""
        return {
            "finite elements": f"{self.finite:,}{unmatched}",
            "largest absolute error": f"{self.max_absolute:.2g}",
            "largest relative error": f"{self.max_relative:.2g}",
            **{f"{percent}th percentile": f"{error:.2g}" for percent, error in self.percentiles.items()},
            "cosine similarity": "none" if self.cosine is None else f"{self.cosine:.7f}",
            "allowance for rounding": f"{self.rounding:.2g}",
            "passes at rtol = atol": "never"
            if self.passing_tolerance is None
            else f"{self.passing_tolerance:.2g}",
        }

    def _lines(self) -> list[str]:
        cells = [f"{name} {text}" for name, text in self._cells().items()]
        return [cells[0], *(f"  {', '.join(row)}" for row in (cells[1:3], cells[3:-3], cells[-3:]))]


@dataclasses.dataclass(frozen=True)
class InnerError:
    """A value of `a`, and how far its partner in `b` is from it."""

    value: str
    op_type: str
    node: str
    scope: str
    error: float
    """The norm of the difference over the larger norm; in a loop, the largest of any iteration."""
    added: float
    """The error that its node adds when its operands have none."""


@dataclasses.dataclass
class Tried:
    """The runs behind a verdict."""

    seed: int = 0
    compared: int = 0
    """Sets of inputs on which at least one side ran, less the `vacuous` ones."""
    failed: int = 0
    """Sets on which neither did, or that met a limit."""
    element_types: list[str] = dataclasses.field(default_factory=list)
    sizes: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    values: list[str] = dataclasses.field(default_factory=list)
    arms: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    """For each side with an If: the arms reached, and the arms there are."""
    tolerances: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    """rtol and atol for each floating type among the outputs."""
    vacuous: int = 0
    """Sets on which the outputs were NaN or empty on both sides, and which are no evidence."""
    ranges: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    """The lowest and highest value generated for an input: as the caller asked, or 0 and 1 for a mask."""

    def _lines(self) -> list[str]:
        failed = f"; {self.failed} more did not run" if self.failed else ""
        failed += f"; {self.vacuous} more gave only NaN or empty outputs" if self.vacuous else ""
        details = {
            "values": ", ".join(self.values),
            "element types": "; ".join(self.element_types),
            "sizes": "; ".join(f"{name} = {listed(list(map(str, n)))}" for name, n in self.sizes.items()),
            "ranges": "; ".join(f"{name} from {low} to {high}" for name, (low, high) in self.ranges.items()),
            "If arms reached": ", ".join(f"{n} of {of} in {side}" for side, (n, of) in self.arms.items()),
            "tolerance": "; ".join(
                f"{t} rtol {r:.2g}, atol {a:.2g}" for t, (r, a) in self.tolerances.items()
            ),
        }
        count = f"{self.compared} set{'s' * (self.compared != 1)} of inputs with seed {self.seed}{failed}"
        return [count, *(line for k, v in details.items() if v for line in _wrapped(f"  {k}: {v}"))]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The contents of a `Report`."""

    verdict: Verdict
    reason: str
    a: str = ""
    b: str = ""
    first_difference: Difference | None = None
    """The first pair of nodes whose structure differs."""
    counterexample: Counterexample | None = None
    first_divergence: Difference | None = None
    """The first pair of values that differ on the counterexample."""
    tried: Tried = dataclasses.field(default_factory=Tried)
    notes: tuple[str, ...] = ()
    errors: dict[str, OutputError] = dataclasses.field(default_factory=dict)
    """By the names of `a`'s outputs."""
    profile: tuple[InnerError, ...] = ()
    """The error along the model's depth, on the counterexample or the inputs with the largest error."""
    error_jump: Difference | None = None
    """The pair of nodes that adds the most error."""

    @property
    def ranking(self) -> list[InnerError]:
        """The points of `profile` that add error, those that add most first."""
        return sorted((point for point in self.profile if point.added), key=lambda point: -point.added)

    def _ranking_lines(self) -> list[str]:
        ranked = self.ranking[:_MOST_RANKED]
        return [f"  {p.added:<7.2g} {p.op_type} {p.node or p.value}" for p in ranked if len(ranked) > 1]

    def meets(self, require: str) -> bool:
        """Whether the verdict is `require` or stronger.

        Args:
            require: A verdict.

        Example:
            >>> sf.Report("agrees", "no input tells them apart").meets("equivalent")
            False
        """
        return VERDICTS.index(self.verdict) <= rank(require)

    def __bool__(self) -> bool:
        return self.meets("agrees")

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {printable(self.reason)}>"

    def _locations(self) -> dict[str, Difference]:
        """Where the values go wrong, each place once."""
        first, jump = self.first_divergence, self.error_jump
        found = {"First value to diverge": first} if first and first is not jump else {}
        if jump and not (found and first and first.a.value == jump.a.value):
            found["Largest jump in error"] = jump
        return found

    def __str__(self) -> str:
        lines = _wrapped(f"{self.verdict}: {self.reason}")
        lines += [f"  {side}: {label}" for side, label in (("a", self.a), ("b", self.b)) if label]

        def section(title: str, body: list[str]) -> None:
            lines.extend(["", *_wrapped(f"{title}: {body[0]}".strip()), *body[1:]])

        if self.first_difference:
            section("First difference" + " in structure" * bool(self), self.first_difference._lines())
        if self.counterexample is not None:
            feeds = [f"  {name} = {value_text(value)}" for name, value in self.counterexample.items()]
            more = [f"  ... {len(feeds) - 12} more"] if len(feeds) > 12 else []
            section("Counterexample", ["" if feeds else "no inputs are needed", *feeds[:12], *more])
        for title, difference in self._locations().items():
            section(title, difference._lines())
        if ranked := self._ranking_lines():
            section("Layers by the relative error that they add", ["", *ranked])
        # The first line already gives the error of a single number.
        errors = [(n, e) for n, e in self.errors.items() if e.finite + e.unmatched > 1 or e.rounding]
        errors.sort(key=lambda item: (not item[1].unmatched, -item[1].max_relative))
        for name, error in errors[:_MOST_OUTPUTS]:
            section(f"Error of {name}", error._lines())
        if len(errors) > _MOST_OUTPUTS:
            section("Note", [f"{len(errors) - _MOST_OUTPUTS} outputs with smaller errors are not shown"])
        if self.tried.compared or self.tried.failed or self.tried.vacuous:
            section("Tried", self.tried._lines())
        for note in self.notes:
            section("Note", [note])
        return "\n".join(map(printable, lines))

    def to_dict(self) -> dict[str, Any]:
        """Plain data that strict JSON can hold. An array of over 4,096 elements comes without its values.

        Example:
            >>> sf.Report("agrees", "no input tells them apart").to_dict()["verdict"]
            'agrees'
        """
        fields = dataclasses.asdict(dataclasses.replace(self, counterexample=None))
        for difference in filter(
            None, map(fields.get, ("first_difference", "first_divergence", "error_jump"))
        ):
            del difference["a"]["excerpt"], difference["b"]["excerpt"]
        if self.counterexample is not None:
            fields["counterexample"] = {name: _plain(value) for name, value in self.counterexample.items()}
        plain: dict[str, Any] = json.loads(json.dumps(fields), parse_constant=str)
        return plain

    def to_json(self) -> str:
        """`to_dict` as JSON text.

        Example:
            >>> '"verdict": "agrees"' in sf.Report("agrees", "no input tells them apart").to_json()
            True
        """
        return json.dumps(self.to_dict(), indent=2)


def rank(verdict: str) -> int:
    if verdict not in VERDICTS:
        raise ValueError(f"require must be one of {', '.join(VERDICTS)}; got {verdict!r}")
    return VERDICTS.index(verdict)


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(
        printable(line), _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, np.ndarray):
        return value
    values = value.astype(str) if value.dtype.kind in "Oc" else value
    kind = "string" if value.dtype == object else value.dtype.name
    return {
        "dtype": kind,
        "shape": value.shape,
        "values": values.tolist() if value.size <= _JSON_ELEMENTS else None,
    }
