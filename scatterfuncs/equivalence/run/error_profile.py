"""The error of each inner value on one set of inputs, and the node at which it grows most."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.model.floats import widened
from scatterfuncs.equivalence.model.graphs import Graph, Node
from scatterfuncs.equivalence.proof.alignment import node_place
from scatterfuncs.equivalence.report.report import Difference, InnerError
from scatterfuncs.equivalence.run import tracing
from scatterfuncs.equivalence.run.correspondence import Correspondence, Flow, precision
from scatterfuncs.equivalence.run.pairing import Pairing

_MOST_WATCHED = 2000
_FINEST = 2.0**-52


def error_profile(
    pairing: Pairing, values: Sequence[Any], outputs: Sequence[int]
) -> tuple[tuple[InnerError, ...], Difference | None]:
    """The errors on the way to `outputs`, or to all if that is empty, in the order of computation.

    A value's jump is its error over the largest among all that it depends on, or over the step of the coarser
    side's type if that is larger.
    """
    a, b = sides = pairing.sides
    found = Correspondence.of(a, b)
    roots = [a.graph.outputs[i] for i in outputs] or a.graph.outputs
    needed = set(a.graph.ordered(a.graph.producing(roots)))
    live = Graph([], [], [node for node in a.graph.nodes if node in needed])
    pairs = [
        (x, found.partners[x])
        for node in live.walk()
        for x in node.outputs
        if x in found.partners and _is_numeric(pairing, x, found.partners[x])
    ]
    pairs = pairs[:: -(len(pairs) // -_MOST_WATCHED) or 1]
    first, second = (
        _watch(pairing, i, flow, [pair[i] for pair in pairs], values)
        for i, flow in enumerate((found.a, found.b))
    )
    partners: dict[int, list[np.ndarray]] = defaultdict(list)
    for number, array in (record for records in second.values() for record in records):
        partners[number].append(array)

    floor = max(*map(precision, sides), _FINEST)
    inherited: dict[str, float] = {}
    seen: Counter[int] = Counter()
    points: dict[int, InnerError] = {}
    largest, jump = 0.0, None
    for node in live.nodes:
        before = max((inherited.get(name, 0.0) for name in node.needs()), default=0.0)
        for number, array in first.get(node, ()):
            count = seen[number]
            seen[number] += 1
            if count >= len(partners[number]) or partners[number][count].shape != array.shape:
                continue
            error = relative_error(array, partners[number][count])
            name = pairs[number][0]
            is_shape = not error and a.form.type_of(name) == onnx.TensorProto.INT64
            if not is_shape and (number not in points or error > points[number].error):
                producer = found.a.nodes[name]
                points[number] = InnerError(name, producer.op, producer.name, producer.scope, error)
            if error > before and (ratio := error / max(before, floor)) > largest:
                largest, jump = ratio, (number, count, before, error)
            before = max(before, error)
        inherited |= dict.fromkeys(node.outputs, before)
    profile = tuple(points[number] for number in sorted(points))
    if jump is None:
        return profile, None
    number, count, before, error = jump
    x, y = pairs[number]
    when = f", in iteration {count}" if seen[number] > 1 else ""
    how = f"the relative error goes from {before:.2g} to {error:.2g} at {x}{when}"
    return profile, Difference(
        how, node_place(a.form, found.a.nodes[x], x), node_place(b.form, found.b.nodes[y], y)
    )


def relative_error(a: np.ndarray, b: np.ndarray) -> float:
    """The norm of the difference over the larger norm; 1 if one side alone has a NaN or an infinity."""
    x, y = widened(a), widened(b)
    with np.errstate(all="ignore"):
        # Converters clamp the bias of an attention mask, and Softmax ignores it at either size.
        low, high = np.minimum(x.real, y.real), np.maximum(x.real, y.real)
        masked = (high < -1e30) | ((low < -1e30) & (high < -9e3) & np.isfinite(low))
        finite = np.isfinite(x) & np.isfinite(y) & ~masked
        if (~finite & ~masked & (x != y) & ~(np.isnan(x) & np.isnan(y))).any():
            return 1.0
        x, y = x[finite], y[finite]
        if not (scale := max(abs(x).max(initial=0), abs(y).max(initial=0))):
            return 0.0
        x, y = x / scale, y / scale
        return float(np.linalg.norm(x - y) / max(np.linalg.norm(x), np.linalg.norm(y)))


def _is_numeric(pairing: Pairing, *names: str) -> bool:
    return all(
        side.form.type_of(name) not in (0, onnx.TensorProto.STRING)
        and side.form.values[name] not in side.terms.tensors
        for side, name in zip(pairing.sides, names, strict=True)
    )


def _watch(
    pairing: Pairing, i: int, flow: Flow, sources: list[str], values: Sequence[Any]
) -> dict[Node, list[tuple[int, np.ndarray]]]:
    """For each node of the main graph: the values computed within it and by it, by their place in `sources`."""
    side = pairing.sides[i]
    graph = side.graph
    names = list(map(flow.as_used, sources))
    outer = [n for n, name in enumerate(names) if name in graph.producers]
    inner = {name: n for n, name in enumerate(names) if name not in graph.producers}
    nodes, traces = tracing.traced(graph, inner if side.opsets[""] >= tracing.FIRST_OPSET else {})
    watching = dataclasses.replace(graph, nodes=nodes, outputs=[*traces.values(), *(names[n] for n in outer)])
    arrays: Iterator[Any] = iter((watching.outputs and pairing.outputs_of(i, watching, values)) or ())
    watched: dict[Node, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for node, trace in zip(traces, arrays, strict=False):
        watched[node] += tracing.records(trace)
    for number, array in zip(outer, arrays, strict=False):
        if isinstance(array, np.ndarray):
            watched[graph.producers[sources[number]]].append((number, array))
    return watched
