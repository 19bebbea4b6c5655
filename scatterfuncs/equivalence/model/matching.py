"""Which input or output of `b` stands for which of `a`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from scatterfuncs.equivalence.model.formatting import listed
from scatterfuncs.equivalence.model.graphs import Graph


@dataclasses.dataclass
class Matching:
    inputs: list[str]
    outputs: list[str]
    """Those of `b`, in the order in which they stand for those of `a`."""
    notes: list[str] = dataclasses.field(default_factory=list)
    mismatch: str | None = None


def match_interfaces(a: Graph, b: Graph, match: str) -> Matching:
    """The inputs, the inputs with defaults and the outputs are each matched in their own right."""
    matching = Matching(b.inputs, b.outputs)

    def ordered(role: str, first: Sequence[str], second: Sequence[str], *, needed: bool = True) -> list[str]:
        same = sorted(first) == sorted(second)
        by_name = same and match != "position"
        if match == "name" and not same and needed:
            matching.mismatch = f"the {role} are {listed(list(first))} in a and {listed(list(second))} in b"
        elif any(x != y and x in second for x, y in zip(first, second, strict=False)):
            way = "name" if by_name else "position"
            matching.notes.append(
                f"{role} of the same name stand in another order; they are matched by {way}"
            )
        return list(first if by_name else second)

    required = iter(ordered("inputs", a.required, b.required))
    defaults = ([name for name in graph.inputs if name in graph.defaults] for graph in (a, b))
    optional = iter(ordered("inputs with defaults", *defaults, needed=bool(a.defaults and b.defaults)))
    matching.inputs = [next(optional if name in b.defaults else required) for name in b.inputs]
    matching.outputs = ordered("outputs", a.outputs, b.outputs)
    if match != "position" and set(a.inputs) == set(b.inputs):
        if a.defaults.keys() == b.defaults.keys():
            matching.inputs = a.inputs
        elif len(a.defaults) == len(b.defaults):
            name = min(a.defaults.keys() - b.defaults.keys())
            matching.mismatch = f"the input {name} has a default in a and none in b"
    return matching
