"""The first intermediate value that differs on a counterexample."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from scatterfuncs.equivalence.proof.alignment import Alignment, Pair, place
from scatterfuncs.equivalence.report.report import Difference
from scatterfuncs.equivalence.run.pairing import Pairing

_MOST_WATCHED = 1000


def first_divergence(pairing: Pairing, values: Sequence[Any], outputs: Sequence[int]) -> Difference | None:
    """The earliest pair of values from which a difference runs, unbroken, to one of the differing `outputs`.

    Values in the arm that an If takes count. Those in the body of a loop do not: the loop's result does.
    """
    a, b = forms = [side.form for side in pairing.sides]
    graphs = [pairing.branches[i].straightened(pairing.arms_taken(i, values)) for i in (0, 1)]
    alignment = Alignment(a, b)
    names = [
        {
            form.values[name]: name
            for name in reversed([*graph.required, *graph.producers])
            if name in form.values
        }
        for form, graph in zip(forms, graphs, strict=True)
    ]
    order = {name: i for i, name in enumerate([*graphs[0].required, *graphs[0].producers])}

    def is_visible(pair: Pair) -> bool:
        stored = pair[0] in a.terms.tensors and pair[1] in a.terms.tensors  # the structure shows those
        return pair[0] in names[0] and pair[1] in names[1] and (pair in roots or not stored)

    roots = {(a.outputs[i], b.outputs[i]) for i in outputs}
    visible = sorted(
        filter(is_visible, {*alignment.children, *roots}), key=lambda p: (order[names[0][p[0]]], p)
    )
    watched = list(dict.fromkeys([*visible[:_MOST_WATCHED], *filter(is_visible, sorted(roots))]))
    graphs = [dataclasses.replace(graphs[i], outputs=[names[i][pair[i]] for pair in watched]) for i in (0, 1)]
    result = Pairing(pairing.sides, pairing.tolerance, pairing.limits, pairing.stack, graphs).judge(values)
    differing = {watched[i]: how for i, how in result.mismatches.items()}
    agreeing = set(watched) - differing.keys()

    reached: set[Pair] = set()
    pending = list(roots)
    while pending:
        if (pair := pending.pop()) not in reached and pair not in agreeing:
            reached.add(pair)
            pending += alignment.children.get(pair, ())
    for pair in watched:
        if pair in reached:
            here, there = (dataclasses.replace(place(forms[i], pair[i]), before=()) for i in (0, 1))
            return Difference(f"{here.value} {differing[pair]}", here, there)
    return None
