"""The first intermediate value that differs on a counterexample."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from typing import Any

from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.proof.alignment import Alignment, Pair, node_place, place
from scatterfuncs.equivalence.report.findings import Difference
from scatterfuncs.equivalence.run.pairing import Pairing

_MOST_WATCHED = 1000


def first_divergence(pairing: Pairing, values: Sequence[Any], outputs: Sequence[int]) -> Difference | None:
    """The earliest pair of values from which a difference runs, unbroken, to one of the differing `outputs`.

    Values in the arm that an If takes count. Those in the body of a loop do not: the loop's result does.
    """
    a, b = forms = [side.form for side in pairing.sides]
    graphs = [pairing.branches[i].straightened(pairing.arms_taken(i, values)) for i in (0, 1)]
    names = [
        {
            form.values[name]: name
            for name in reversed([*graph.required, *graph.producers])
            if name in form.values
        }
        for form, graph in zip(forms, graphs, strict=True)
    ]
    if all(a.outputs[i] == b.outputs[i] for i in outputs):
        return _bisected(pairing, graphs, names[1], values, outputs)
    alignment = Alignment(a, b)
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
    result = pairing.judge_inner(graphs, values)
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


def _bisected(
    pairing: Pairing,
    graphs: list[Graph],
    names_in_b: dict[int, str],
    values: Sequence[Any],
    outputs: Sequence[int],
) -> Difference | None:
    """For one graph on two back ends. Exposing every value would stop fusions, so the graph is cut short instead."""
    a, b = (side.form for side in pairing.sides)
    roots = [graphs[0].outputs[i] for i in outputs]
    nodes = [node for node in graphs[0].needed_for(roots).nodes if node.inputs]
    last_use = {name: i for i, node in enumerate(nodes) for name in node.needs()} | dict.fromkeys(
        roots, len(nodes)
    )
    found: dict[int, tuple[str, str, str]] = {}

    def differs(cut: int) -> bool:
        live = [name for node in nodes[cut::-1] for name in node.outputs if last_use.get(name, 0) > cut]
        pairs = [(x, y) for x in live if (y := names_in_b.get(a.values[x])) in graphs[1].producers]
        prefixes = [graph.needed_for([pair[i] or "" for pair in pairs]) for i, graph in enumerate(graphs)]
        for i, how in pairing.judge_inner(prefixes, values).mismatches.items() if pairs else ():
            found.setdefault(cut, (pairs[i][0], pairs[i][1] or "", how))
        return cut in found

    if (cut := bisect.bisect_left(range(len(nodes)), True, key=differs)) not in found:
        return None
    x, y, how = found[cut]
    return Difference(
        f"{x} {how}", node_place(a, graphs[0].producers[x], x), node_place(b, graphs[1].producers[y], y)
    )
