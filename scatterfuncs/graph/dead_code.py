"""Remove what no output of a graph depends on."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator

import onnx_ir as ir

from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.graph.walking import reachable


def remove_dead_code(graph: ir.Graph) -> None:
    """Remove nodes, results of an If, and loop-carried values, including those that feed only themselves.

    onnx-ir's own pass needs a whole model, and keeps every result of an If or a Loop.
    """
    _sweep(graph, reachable(graph.outputs, sources_in(graph)))


def sources_in(graph: ir.Graph) -> Callable[[ir.Value], Iterator[ir.Value | None]]:
    """What gives the values that one depends on directly, also into and out of an If or a Loop."""
    loops = {
        body: node for node in graph.all_nodes() if is_operator(node, "Loop") for body in subgraphs(node)
    }
    return lambda value: _sources(value, loops)


def _sources(value: ir.Value, loops: dict[ir.Graph, ir.Node]) -> Iterator[ir.Value | None]:
    node, position = value.producer(), value.index() or 0
    if node is None:
        if value.graph in loops and value.is_graph_input():
            position = value.graph.inputs.index(value)
            yield from (loops[value.graph].inputs[position], value.graph.outputs[max(position - 1, 0)])
    elif is_operator(node, "If"):
        yield from (node.inputs[0], *(branch.outputs[position] for branch in subgraphs(node)))
    elif is_operator(node, "Loop"):
        (body,) = subgraphs(node)
        yield from (*node.inputs[:2], body.outputs[0], body.outputs[position + 1])
        yield from body.inputs[position + 2 : position + 3]
    else:
        yield from (*node.inputs, *(output for body in subgraphs(node) for output in body.outputs))


def _sweep(graph: ir.Graph, live: set[ir.Value]) -> None:
    dead = []
    for node in list(graph):
        if live.isdisjoint(node.outputs):
            dead.append(node)
            for inner in (node, *(inner for body in subgraphs(node) for inner in body.all_nodes())):
                inner.resize_inputs(0)
            continue
        if is_operator(node, "If", "Loop"):
            node = _keep_live_results(node, live)
        for body in subgraphs(node):
            _sweep(body, live)
    graph.remove(dead)


def _keep_live_results(node: ir.Node, live: set[ir.Value]) -> ir.Node:
    is_loop, inputs, results = node.op_type == "Loop", list(node.inputs), list(node.outputs)
    bodies = list(subgraphs(node))
    for position in reversed(range(len(results))):
        carried = bodies[0].inputs[position + 2 : position + 3]
        if live.isdisjoint([results[position], *carried]):
            del (
                results[position],
                inputs[position + 2 : position + 3],
                bodies[0].inputs[position + 2 : position + 3],
            )
            for body in bodies:
                body.outputs.pop(position + is_loop)
    if len(results) == len(node.outputs):
        return node
    new = ir.node(
        node.op_type,
        inputs,
        node.attributes,
        num_outputs=len(results),
        version=node.version,
        name=node.name,
        metadata_props=node.metadata_props,
    )
    new.meta.update(node.meta)
    live.update(new.outputs)
    for old, value in zip(results, new.outputs, strict=True):
        value.name, value.type, value.shape = old.name, old.type, old.shape
        old.replace_all_uses_with(value, replace_graph_outputs=True)
    assert node.graph is not None
    node.prepend(new)
    node.resize_inputs(0)
    node.graph.remove(node)
    return new


def remove_unused(values: Iterable[ir.Value | None]) -> None:
    """Remove the nodes that served only to make `values`, if nothing reads those any more."""
    pending, dead = list(values), collections.defaultdict[ir.Graph, set[ir.Node]](set)
    while pending:
        value = pending.pop()
        if value is None or value.uses() or value.is_graph_output() or value.is_graph_input():
            continue
        node = value.producer()
        if node is None and value.graph is not None and value.name:
            value.graph.initializers.pop(value.name, None)
        if node is None or node.graph is None or any(v.uses() or v.is_graph_output() for v in node.outputs):
            continue
        for inner in (node, *(n for graph in subgraphs(node) for n in graph.all_nodes())):
            pending += inner.inputs
            inner.resize_inputs(0)
        dead[node.graph].add(node)
    for graph, nodes in dead.items():
        graph.remove(nodes)
