"""Replace one node by several, under names that are unique in every scope that can see them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.graph import marks
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.nodes import subgraphs
from scatterfuncs.limits import INT64_MAX

QUANTIZATION = "quant_parameter_tensor_names"
"""In a value's `meta`: its quantisation annotation, as onnx-ir keeps it."""


def values_of(scope: ir.Graph | ir.Function) -> Iterator[ir.Value]:
    """Every value that is defined in `scope` or its subgraphs."""
    for graph in (scope.graph if isinstance(scope, ir.Function) else scope, *scope.subgraphs()):
        yield from graph.inputs
        yield from graph.initializers.values()
        for node in graph:
            yield from node.outputs


def label(node: ir.Node) -> str:
    """The name by which users know a node: its own, or else its first output's."""
    return node.name or next((value.name for value in node.outputs if value.name), "")


def describe(node: ir.Node) -> str:
    """How a message refers to a node; one with no name is known by its output."""
    if node.name:
        return f"{node.op_type} node {node.name!r}"
    return f"the {node.op_type} node that makes {node.outputs[0].name!r}"


class Names:
    """Fresh names for a main graph or function. onnx-ir's own are unique in one subgraph only."""

    def __init__(self, scope: ir.Graph | ir.Function) -> None:
        self._scope = scope
        self._counts: dict[str, int] = {}

    @functools.cached_property
    def _taken(self) -> set[str | None]:
        return {value.name for value in values_of(self._scope)} | {
            node.name for node in self._scope.all_nodes()
        }

    @functools.cached_property
    def _repeated(self) -> set[str | None]:
        counts = collections.Counter(value.name for value in values_of(self._scope))
        return {name for name, count in counts.items() if count > 1}

    def is_repeated(self, name: str) -> bool:
        return name in self._repeated

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


class Builder:
    """Collects standard-domain nodes, named after `stem`, for the caller to place."""

    def __init__(self, names: Names, stem: str | None) -> None:
        self.names = names
        self.nodes: list[ir.Node] = []
        self._stem = stem or "value"

    def add(self, node: ir.Node) -> Sequence[ir.Value]:
        for output in node.outputs:
            output.name = self.names.fresh(f"{self._stem}_{node.op_type.lower()}")
        node.name = node.name or node.outputs[0].name
        self.nodes.append(node)
        return node.outputs

    def op(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return self.add(ir.node(op_type, inputs, attributes))[0]

    def constant(self, value: Any, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        return self.op("Constant", value=ir.Tensor(np.array(value, dtype.numpy())))

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return self.op("Cast", value, to=int(dtype))

    def slice(self, vector: ir.Value | None, start: int, end: int | None) -> ir.Value:
        return self.op(
            "Slice", vector, self.constant([start]), self.constant([INT64_MAX if end is None else end])
        )


class Replacement(Builder):
    """The nodes that will stand in for `node`. The graph is untouched until `commit`."""

    def __init__(self, node: ir.Node, names: Names, types: dict[ir.Value, ir.DataType]) -> None:
        super().__init__(names, node.outputs[0].name)
        self.types = types
        self.node = node
        self.successor = node

    def again(
        self, *inputs: ir.Value | None, op_type: str | None = None, **changes: Any
    ) -> Sequence[ir.Value]:
        """The node, with its name and metadata, on other inputs. An attribute set to None is dropped."""
        node = self.node
        attributes = {name: a for name, a in {**node.attributes, **changes}.items() if a is not None}
        outputs = self.add(
            ir.node(
                op_type or node.op_type,
                inputs,
                attributes,
                num_outputs=len(node.outputs),
                name=node.name,
                doc_string=node.doc_string,
                metadata_props=dict(node.metadata_props),
            )
        )
        self.successor = self.nodes[-1]
        for old, new in zip(node.outputs, outputs, strict=True):
            if old.name == "":  # an optional output that is not asked for
                new.name = ""
        return outputs

    def commit(self, outputs: Sequence[ir.Value], *, tag: str = "") -> None:
        """Swap the nodes in, with any `tag` in their names. `outputs` take the old ones' names, types and users."""
        node = self.node
        for added in self.nodes if tag else ():
            added.name = f"{added.name}/{tag}"
        assert node.graph is not None
        if marks.LINE in node.metadata_props:
            for made in self.nodes:
                made.metadata_props.setdefault(marks.LINE, node.metadata_props[marks.LINE])
        for old, new in zip(node.outputs, outputs, strict=True):
            if old in self.types:
                self.types[new] = self.types[old]
            new.doc_string = old.doc_string
            new.metadata_props.update(old.metadata_props)
            if QUANTIZATION in old.meta:
                new.meta[QUANTIZATION] = old.meta[QUANTIZATION]
        ir.convenience.replace_nodes_and_values(node.graph, node, [node], self.nodes, node.outputs, outputs)


def turn_into(node: ir.Node, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> None:
    """Make `node` another operator, with the same name, metadata and outputs."""
    node.op_type = op_type
    set_inputs(node, inputs)
    node.attributes.clear()
    node.attributes.update({a.name: a for a in ir.convenience.convert_attributes(attributes)})


def set_inputs(node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
    node.resize_inputs(len(inputs))
    for slot, value in enumerate(inputs):
        node.replace_input_with(slot, value)


def bypass(node: ir.Node, value: ir.Value) -> None:
    """Give `value` to the readers of the node's one output. A graph's output needs a node, so it gets an Identity."""
    if node.outputs[0].is_graph_output():
        turn_into(node, "Identity", value)
    elif node.graph is not None:
        node.outputs[0].replace_all_uses_with(value)
        node.graph.remove(node, safe=True)


def name_uniquely(graph: ir.Graph) -> None:
    """Number the names that repeat. The graph's own inputs keep theirs, and then its outputs."""
    ends = {
        *graph.inputs,
        *{value.name: value for value in (*reversed(graph.outputs), *graph.inputs)}.values(),
    }
    weights = (name for each in (graph, *graph.subgraphs()) for name in each.initializers)
    taken = {*weights, *(value.name for value in ends)}
    nodes = list(graph.all_nodes())
    values = [
        value for subgraph in graph.subgraphs() for value in subgraph.inputs if not value.is_initializer()
    ]
    values += [value for node in nodes for value in node.outputs if value not in ends and value.name != ""]
    for things in (nodes, values):
        counts: collections.Counter[str | None] = collections.Counter()
        for thing in things:
            stem = thing.name = thing.name or getattr(thing, "op_type", "value")
            while thing.name in taken:
                counts[stem] += 1
                thing.name = f"{stem}_{counts[stem]}"
            taken.add(thing.name)


def nodes_by_level(graph: ir.Graph, level: int = 0) -> Iterator[tuple[ir.Node, int]]:
    """Each node, with the number of subgraphs around it added to `level`."""
    for node in graph:
        yield node, level
        for subgraph in subgraphs(node):
            yield from nodes_by_level(subgraph, level + 1)


def inline_subgraph(build: Replacement, body: ir.Graph) -> list[ir.Value]:
    """Move the nodes and weights of a subgraph without inputs into a replacement, and return its results."""
    results, moved, weights = list(body.outputs), list(body), list(body.initializers.values())
    for value in (*weights, *(value for node in moved for value in node.outputs)):
        if value.name and build.names.is_repeated(value.name):  # another branch has that name too
            value.name = build.names.fresh(value.name)
    body.outputs.clear()
    body.initializers.clear()
    body.remove(moved)
    assert build.node.graph is not None
    for weight in weights:
        build.node.graph.register_initializer(weight)
    build.nodes += moved
    return results


def fold_branch(node: ir.Node, taken: ir.Graph, names: Names) -> None:
    """Replace an If by the branch that it takes."""
    build, read = Replacement(node, names, {}), list(node.inputs)
    outputs = [build.op("Identity", value) for value in inline_subgraph(build, taken)]
    for dead in (inner for body in subgraphs(node) for inner in body.all_nodes()):
        read += dead.inputs
        dead.resize_inputs(0)
    build.commit(outputs)
    remove_unused(read)
