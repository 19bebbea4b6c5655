"""What a comparison found, for people and as JSON."""

from __future__ import annotations

import dataclasses
import json
import textwrap
from typing import Any, Literal

import numpy as np

from scatterfuncs.equivalence.model.formatting import listed, printable, value_text
from scatterfuncs.equivalence.report.counterexample import Counterexample

Verdict = Literal["identical", "equivalent", "agrees", "unknown", "different"]
VERDICTS: tuple[Verdict, ...] = ("identical", "equivalent", "agrees", "unknown", "different")
"""Strongest first."""

_JSON_ELEMENTS = 4096
_WIDTH = 100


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


@dataclasses.dataclass
class Tried:
    """The runs behind a verdict."""

    seed: int = 0
    compared: int = 0
    """Sets of inputs on which at least one side ran."""
    failed: int = 0
    """Sets on which neither did, or that met a limit."""
    element_types: list[str] = dataclasses.field(default_factory=list)
    sizes: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    values: list[str] = dataclasses.field(default_factory=list)
    arms: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    """For each side with an If: the arms reached, and the arms there are."""
    tolerances: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    """rtol and atol for each floating type among the outputs."""

    def _lines(self) -> list[str]:
        failed = f"; {self.failed} more did not run" if self.failed else ""
        details = {
            "values": ", ".join(self.values),
            "element types": "; ".join(self.element_types),
            "sizes": "; ".join(f"{name} = {listed(list(map(str, n)))}" for name, n in self.sizes.items()),
            "If arms reached": ", ".join(f"{n} of {of} in {side}" for side, (n, of) in self.arms.items()),
            "tolerance": "; ".join(
                f"{t} rtol {r:.2g}, atol {a:.2g}" for t, (r, a) in self.tolerances.items()
            ),
        }
        count = f"{self.compared} set{'s' * (self.compared != 1)} of inputs with seed {self.seed}{failed}"
        return [count, *(line for k, v in details.items() if v for line in _wrapped(f"  {k}: {v}"))]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of `compare`. It is true if the verdict is "agrees" or stronger."""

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

    def meets(self, require: str) -> bool:
        """Whether the verdict is `require` or stronger."""
        return VERDICTS.index(self.verdict) <= rank(require)

    def __bool__(self) -> bool:
        return self.meets("agrees")

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {printable(self.reason)}>"

    def __str__(self) -> str:
        lines = _wrapped(f"{self.verdict}: {self.reason}")
        lines += [f"  {side}: {label}" for side, label in (("a", self.a), ("b", self.b)) if label]

        def section(title: str, body: list[str]) -> None:
            lines.extend(["", *_wrapped(f"{title}: {body[0]}".strip()), *body[1:]])

        if self.first_difference:
            section("First difference", self.first_difference._lines())
        if self.counterexample is not None:
            feeds = [f"  {name} = {value_text(value)}" for name, value in self.counterexample.items()]
            more = [f"  ... {len(feeds) - 12} more"] if len(feeds) > 12 else []
            section("Counterexample", ["" if feeds else "no inputs are needed", *feeds[:12], *more])
        if self.first_divergence:
            section("First value to diverge", self.first_divergence._lines())
        if self.tried.compared or self.tried.failed:
            section("Tried", self.tried._lines())
        for note in self.notes:
            section("Note", [note])
        return "\n".join(map(printable, lines))

    def to_dict(self) -> dict[str, Any]:
        """Plain data that strict JSON can hold. An array of over 4,096 elements comes without its values."""
        fields = dataclasses.asdict(dataclasses.replace(self, counterexample=None))
        if self.counterexample is not None:
            fields["counterexample"] = {name: _plain(value) for name, value in self.counterexample.items()}
        plain: dict[str, Any] = json.loads(json.dumps(fields), parse_constant=str)
        return plain

    def to_json(self) -> str:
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
