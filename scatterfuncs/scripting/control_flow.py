"""If and Loop nodes for Python's variables. Their outputs come in the alphabetical order of those."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.operator_types import is_operator, subgraphs
from scatterfuncs.passes import script_marks
from scatterfuncs.scripting.tracing import Traced, Tracer, holds_tensors, is_tensor

Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Unavailable:
    """In place of a variable that the graph cannot hold. Only reading it is an error."""

    reason: str


def branch(
    tracer: Tracer, condition: Traced, then: Callable[[], Variables], otherwise: Callable[[], Variables]
) -> Variables:
    """The variables after an If, given those after each arm."""
    graphs, arms, location = {}, [], tracer.location
    for name, arm in (("then_branch", then), ("else_branch", otherwise)):
        with tracer.subgraph(name) as graphs[name]:
            arms.append(arm())
    tracer.location = location
    tracer.name(condition, "cond")
    tracer.node("If", [condition], graphs, outputs=0)
    node = tracer.graph[-1]
    if condition.is_static:
        node.metadata_props[script_marks.BRANCH] = script_marks.STATIC

    def merge(name: str, *pair: Any) -> Any:
        first, second = pair
        if first is second or (isinstance(first, str) and isinstance(second, str) and first == second):
            return first
        if _fits_graph(first) and _fits_graph(second):
            dtypes = set()
            for graph, value in zip(graphs.values(), pair, strict=True):
                with tracer.inside(graph):
                    dtypes.add(tracer.output(value, name.replace(" ", "_")).dtype)
            result = tracer.results(node, len(node.outputs) + 1)[-1]
            result.dtype = dtypes.pop() if len(dtypes) == 1 else None
            result.is_shape = any(is_tensor(value) and value.is_shape for value in pair)
            return result
        if any(map(holds_tensors, pair)) and _same_length(first, second):
            return tuple(merge(name, *items) for items in zip(first, second, strict=True))
        got = " and ".join("nothing" if isinstance(v, Unavailable) else repr(v) for v in pair)
        return Unavailable(f"{name} must be a tensor or a number in both branches at {location}; got {got}")

    missing = Unavailable("")
    names = sorted({*arms[0], *arms[1]})
    return {name: merge(name, *(arm.get(name, missing) for arm in arms)) for name in names}


def loop(
    tracer: Tracer,
    count: Any,
    condition: Any,
    before: Mapping[str, Any],
    turn: Callable[[Traced, Traced, Variables], tuple[Traced, Variables]],
) -> Variables:
    """The variables after a Loop that assigns those in `before`.

    `turn` takes the counter, the condition and the variables, and gives the last two anew.
    """
    location, starts = (
        tracer.location,
        [None if count is None else tracer.tensor(count), tracer.tensor(condition)],
    )
    for start, stem in zip(starts, ("loop_bound", "running" if count is None else "start"), strict=True):
        if start is not None:
            tracer.name(start, stem)
    body = ir.Graph([], [], nodes=[], name="loop_body")
    with tracer.inside(body):
        counters = [tracer.input("turn", ir.DataType.INT64), tracer.input("running", ir.DataType.BOOL)]

    def enter(name: str, value: Any) -> Any:
        if holds_tensors(value):
            return tuple(None if item is None else enter(name, item) for item in value)
        if not _fits_graph(value):
            got = "nothing" if isinstance(value, Unavailable) else repr(value)
            return Unavailable(
                f"{name} must be a tensor or a number before the loop at {location}; got {got}"
            )
        start = tracer.tensor(value)
        tracer.name(start, name)
        starts.append(start)
        with tracer.inside(body):
            return dataclasses.replace(tracer.input(name, start.dtype), is_shape=start.is_shape)

    def leave(name: str, entered: Any, value: Any) -> Any:
        if isinstance(entered, tuple):
            if not _same_length(entered, value):
                raise ValueError(f"{name} must keep its length in a loop, {len(entered)}; got {value!r}")
            return tuple(leave(name, *pair) for pair in zip(entered, value, strict=True))
        if not is_tensor(entered):
            return entered if value is None or entered is not None else enter(name, None)
        if isinstance(value, Unavailable):
            raise ValueError(value.reason)
        with tracer.inside(body):
            dtype = tracer.output(value, name).dtype
        result = tracer.results(node, len(node.outputs) + 1)[-1]
        return dataclasses.replace(result, dtype=dtype, is_shape=entered.is_shape)

    state = {name: enter(name, before[name]) for name in sorted(before)}
    with tracer.inside(body):
        again, after = turn(counters[0], counters[1], dict(state))
        tracer.output(again, "cond_out")
    tracer.location = location
    tracer.node("Loop", starts, {"body": body}, outputs=0)
    node = tracer.graph[-1]
    return {name: leave(name, entered, after[name]) for name, entered in state.items()}


def _fits_graph(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(_fits_graph(item) and not is_tensor(item) for item in value)
    return isinstance(value, Traced | numbers.Number | np.generic | np.ndarray)


def _same_length(a: object, b: object) -> bool:
    return isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b)


def prune(graph: ir.Graph) -> None:
    """Remove what nothing reads: nodes, results of an If, and what a Loop carries."""
    for node in reversed(list(graph)):
        read = [bool(value.uses()) or value.is_graph_output() for value in node.outputs]
        bodies = list(subgraphs(node))
        if not any(read):
            for inner in (node, *(n for body in bodies for n in body.all_nodes())):
                inner.resize_inputs(0)
            graph.remove(node)
            continue
        if is_operator(node, "If") and "callee" not in node.meta:
            node = _keep(node, read)
        for body in bodies:
            prune(body)
        while is_operator(node, "Loop") and "callee" not in node.meta:
            needed = [
                bool(result.uses() or result.is_graph_output() or carried.uses())
                for result, carried in zip(node.outputs, bodies[0].inputs[2:], strict=True)
            ]
            if all(needed):
                break
            node = _keep(node, needed)
            prune(bodies[0])


def _keep(node: ir.Node, kept: Sequence[bool]) -> ir.Node:
    """Replace an If or a Loop by one with only the flagged outputs."""
    if all(kept):
        return node
    assert node.graph is not None
    inputs, is_loop = list(node.inputs), node.op_type == "Loop"
    for position in reversed([i for i, keep in enumerate(kept) if not keep]):
        for body in subgraphs(node):
            body.outputs.pop(position + is_loop)
            if is_loop:
                body.inputs.pop(position + 2)
                del inputs[position + 2]
    old = [value for value, keep in zip(node.outputs, kept, strict=True) if keep]
    new = ir.node(
        node.op_type,
        inputs,
        node.attributes,
        num_outputs=len(old),
        name=node.name,
        metadata_props=node.metadata_props,
    )
    ir.convenience.replace_nodes_and_values(node.graph, node, [node], [new], old, new.outputs)
    return new
