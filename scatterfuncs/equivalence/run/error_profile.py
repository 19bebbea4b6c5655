"""The error of each inner value on one set of inputs, and how much of it each node adds."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.model.floats import converted, float_info, widened
from scatterfuncs.equivalence.model.graphs import Node
from scatterfuncs.equivalence.model.serialization import fresh_name
from scatterfuncs.equivalence.proof.alignment import node_place
from scatterfuncs.equivalence.report.findings import Difference, InnerError
from scatterfuncs.equivalence.run import tracing
from scatterfuncs.equivalence.run.correspondence import Correspondence, Flow
from scatterfuncs.equivalence.run.pairing import Pairing

_MOST_WATCHED = 2000
_Watched = dict[Node, list[tuple[int, np.ndarray]]]


def error_profile(
    pairing: Pairing, values: Sequence[Any], outputs: Sequence[int]
) -> tuple[tuple[InnerError, ...], Difference | None]:
    """The errors on the way to `outputs`, or to all if that is empty, in the order of computation.

    The error that a node adds is measured in a second run of `b`, in which each node gets `a`'s values as operands.
    Inside a subgraph it is the increase over the largest error so far.
    """
    a, b = pairing.sides
    found = Correspondence.of(a, b)
    live = a.graph.needed_for([a.graph.outputs[i] for i in outputs] or a.graph.outputs)
    pairs = [
        (x, found.partners[x])
        for node in live.walk()
        for x in node.outputs
        if x in found.partners and _is_numeric(pairing, x, found.partners[x])
    ]
    pairs = pairs[:: -(len(pairs) // -_MOST_WATCHED) or 1]
    first = _watch(pairing, 0, found.a, [x for x, _ in pairs], values, {})
    sources = [y for _, y in pairs]
    whole = _by_number(_watch(pairing, 1, found.b, sources, values, {}))
    exact = {
        n: converted(array, whole[n][0].dtype)
        for records in first.values()
        for n, array in records
        if pairs[n][0] in live.producers
        and float_info(array.dtype)
        and whole[n]
        and whole[n][0].shape == array.shape
        and float_info(whole[n][0].dtype)
    }
    alone = _by_number(_watch(pairing, 1, found.b, sources, values, exact)) or whole

    inherited: dict[str, float] = {}
    seen: Counter[int] = Counter()
    points: dict[int, InnerError] = {}
    largest, jump = 0.0, None
    for node in live.nodes:
        before = max((inherited.get(name, 0.0) for name in node.needs()), default=0.0)
        replaced = {}
        for number, array in first.get(node, ()):
            count, (x, y) = seen[number], pairs[number]
            seen[number] += 1
            if any(
                count >= len(run[number]) or run[number][count].shape != array.shape for run in (whole, alone)
            ):
                continue
            error, own = (relative_error(array, run[number][count]) for run in (whole, alone))
            added, before = max(own - before, 0.0), max(before, own)
            if number in exact:
                replaced[x] = relative_error(array, exact[number])
            if error or a.form.type_of(x) != onnx.TensorProto.INT64:  # equal shapes would crowd the plot
                maker, old = found.a.nodes[x], points.get(number)
                worst = (max(error, old.error), max(added, old.added)) if old else (error, added)
                points[number] = InnerError(x, maker.op, maker.name, maker.scope, *worst)
            if added > largest:
                overflows = (np.isinf(widened(alone[number][count])) & np.isfinite(widened(array))).any()
                how = f"{x} overflows in b" if overflows else f"{x} adds a relative error of {added:.2g}"
                largest, jump = added, (number, count, how)
        inherited |= dict.fromkeys(node.outputs, before) | replaced
    profile = tuple(points[number] for number in sorted(points))
    if jump is None:
        return profile, None
    number, count, how = jump
    x, y = pairs[number]
    how += f", in iteration {count}" if seen[number] > 1 else ""
    return profile, Difference(
        how, node_place(a.form, found.a.nodes[x], x), node_place(b.form, found.b.nodes[y], y)
    )


def _by_number(watched: _Watched) -> dict[int, list[np.ndarray]]:
    arrays = defaultdict(list)
    for number, array in (record for records in watched.values() for record in records):
        arrays[number].append(array)
    return arrays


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
    pairing: Pairing, i: int, flow: Flow, sources: list[str], values: Sequence[Any], exact: dict[int, Any]
) -> _Watched:
    """For each node of the main graph: the values computed within it and by it, by their place in `sources`.

    The readers of a value that is in `exact` get that array instead.
    """
    side = pairing.sides[i]
    graph = side.graph
    names = list(map(flow.as_used, sources))
    outer = [n for n, name in enumerate(names) if name in graph.producers]
    inner = {name: n for n, name in enumerate(names) if name not in graph.producers}
    nodes, traces = tracing.traced(graph, inner if side.opsets[""] >= tracing.FIRST_OPSET else {})
    feeds = {names[n]: exact[n] for n in outer if n in exact}
    moved = {name: fresh_name() for name in feeds}
    types = {name: onnx.helper.make_tensor_type_proto(side.form.type_of(name), None) for name in feeds}
    watching = dataclasses.replace(
        graph,
        inputs=[*graph.inputs, *feeds],
        outputs=[*traces.values(), *(moved.get(names[n], names[n]) for n in outer)],
        nodes=[dataclasses.replace(node, outputs=[moved.get(n, n) for n in node.outputs]) for node in nodes],
        declared=graph.declared | types | {moved[name]: declared for name, declared in types.items()},
    )
    arrays: Iterator[Any] = iter((watching.outputs and pairing.outputs_of(i, watching, values, feeds)) or ())
    watched: _Watched = defaultdict(list)
    for node, trace in zip(traces, arrays, strict=False):
        watched[node] += tracing.records(trace)
    for number, array in zip(outer, arrays, strict=False):
        if isinstance(array, np.ndarray):
            watched[graph.producers[sources[number]]].append((number, array))
    return watched
