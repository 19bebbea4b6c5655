"""An inlined graph as a model proto again."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from scatterfuncs.equivalence.model.attributes import Attribute, Sparse, Tensor
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Node, Program, find_schema
from scatterfuncs.equivalence.model.loading import DEFAULT_OPSET

_NUMBERS = itertools.count()


def fresh_name() -> str:
    return f"scatterfuncs:{next(_NUMBERS)}"


class Builder:
    """Collects the nodes of a graph that is being instrumented."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = list(nodes)

    def op(self, op: str, *inputs: str, output: str = "", **attributes: float) -> str:
        kinds = {int: AttributeProto.INT, float: AttributeProto.FLOAT}
        values = {name: Attribute(kinds[type(value)], value) for name, value in attributes.items()}
        self.nodes.append(Node(op, inputs, [output or fresh_name()], values))
        return self.nodes[-1].outputs[0]

    def constant(self, value: Any, dtype: Any) -> str:
        tensor = Attribute(AttributeProto.TENSOR, Tensor.of(np.array(value, dtype)))
        self.nodes.append(Node(INITIALIZER, (), [fresh_name()], {"value": tensor}))
        return self.nodes[-1].outputs[0]


def common_opsets(graph: Graph, program: Program) -> dict[str, int]:
    """For each domain, a version at which every node keeps its meaning; failing that, the model's own."""
    used: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for node in graph.walk():
        if node.opset:
            used[node.domain].add((node.op, node.opset))

    def version(op: str, opset: int, domain: str) -> int | None:
        schema = find_schema(op, opset, domain)
        return schema.since_version if schema else None

    opsets = {"": program.opsets.get("", DEFAULT_OPSET)}
    for domain, operators in used.items():
        choices = sorted(
            {opset for _, opset in operators}, key=lambda v: (v != program.opsets.get(domain), v)
        )
        fitting = (
            choice
            for choice in choices
            if all(version(op, choice, domain) == version(op, opset, domain) for op, opset in operators)
        )
        opsets[domain] = next(fitting, choices[0])
    return opsets


def write_model(graph: Graph, opsets: dict[str, int]) -> onnx.ModelProto:
    model = onnx.ModelProto(
        ir_version=10, opset_import=[helper.make_opsetid(*item) for item in opsets.items()]
    )
    _write_graph(graph, model.graph)
    return model


def _write_graph(graph: Graph, proto: onnx.GraphProto) -> None:
    proto.name = "graph"
    builder = Builder(graph.nodes)
    outputs: dict[str, str] = {}
    for name in graph.outputs:  # a subgraph must compute each of its outputs itself, once
        own = name in graph.producers and graph.producers[name].op != INITIALIZER and name not in outputs
        outputs[name if own else builder.op("Identity", name)] = name
    inner = sorted(graph.declared.keys() & graph.producers.keys() - outputs.keys())
    for field, names in ((proto.input, graph.inputs), (proto.output, outputs), (proto.value_info, inner)):
        for name in names:
            field.add(name=name, type=graph.declared.get(outputs.get(name, name)))
    for name, value in graph.defaults.items():
        _write_initializer(name, value, proto)
    labels = {""}
    for node in builder.nodes:
        if node.op == INITIALIZER:
            _write_initializer(node.outputs[0], node.attributes["value"], proto)
            continue
        label = "" if node.name in labels else node.name
        labels.add(label)
        written = proto.node.add(
            op_type=node.op, domain=node.domain, input=node.inputs, output=node.outputs, name=label
        )
        for name, value in node.attributes.items():
            _write_attribute(name, value, written)


def _write_initializer(name: str, value: Attribute, graph: onnx.GraphProto) -> None:
    if isinstance(value.value, Sparse):
        graph.sparse_initializer.add().CopyFrom(_proto(value.value))
        graph.sparse_initializer[-1].values.name = name
    else:
        graph.initializer.add().CopyFrom(value.value.proto)
        graph.initializer[-1].name = name


def _write_attribute(name: str, value: Attribute, node: onnx.NodeProto) -> None:
    if value.reference:
        node.attribute.add(name=name, type=value.type, ref_attr_name=value.reference)
    elif value.holds_graphs:
        written = node.attribute.add(name=name, type=value.type)
        for graph in value.items:
            _write_graph(graph, written.g if value.type == AttributeProto.GRAPH else written.graphs.add())
    else:
        items = list(map(_proto, value.value)) if isinstance(value.value, list) else _proto(value.value)
        node.attribute.add().CopyFrom(helper.make_attribute(name, items, attr_type=value.type))


def _proto(item: Any) -> Any:
    if isinstance(item, Sparse):
        return helper.make_sparse_tensor(item.values.proto, item.indices.proto, item.dims)
    return item.proto if isinstance(item, Tensor) else item
