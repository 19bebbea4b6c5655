"""Build a function's body for known shapes, folding constants and known branches as each node is added."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import Functions
from scatterfuncs.graph.dead_code import remove_dead_code
from scatterfuncs.graph.editing import name_uniquely
from scatterfuncs.graph.nodes import is_operator, subgraphs
from scatterfuncs.lowering.simplify import simplify

IN_RANGE = "require__indices_are_in_range"
"""The name of a node that refuses a bad index, which a runtime's error quotes."""


@dataclasses.dataclass(frozen=True)
class Call:
    """A call of one of the library's definitions."""

    definition: ir.Function
    inputs: Sequence[ir.Value]

    @functools.cached_property
    def options(self) -> Mapping[str, Any]:
        return marks.options_of(self.definition) or {}


Rule = Callable[["FoldingBuilder", Call], ir.Value | list[ir.Value] | None]
"""Builds the results of a call in a way of its own, or gives None to leave it to the definition."""


class FoldingBuilder:
    """`build.Add(x, 1)` gives the simplest value known to equal that sum. Python integers and lists are int64.

    Args:
        functions: Those that the body may call.
        inputs: The name and the facts of each input.
        rules: By the name of the template whose calls they build.
    """

    def __init__(self, functions: Functions, inputs: Mapping[str, Fact], rules: Mapping[str, Rule]) -> None:
        self.rules = dict(rules)
        self.inputs = [ir.Value(name=name) for name in inputs]
        self._functions = functions
        self._graph = ir.Graph(self.inputs, [], nodes=[], opset_imports={"": marks.OPSET})
        self._function = ir.Function(marks.DOMAIN, "", graph=self._graph, attributes=[])
        self.shapes = Shapes.of_call(functions, self._function, list(inputs.values()))
        self._best: dict[ir.Value, ir.Value] = {}  # by origin
        self._simplifying: set[ir.Value] = set()
        for value in self.inputs:
            array = self.shapes[value].array
            if array is not None and array.size <= SMALL:
                self.constant(array)  # which takes its place, since some operands must be constants
            else:
                self._best.setdefault(self.shapes.origin(value), value)

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        return lambda *inputs, **attributes: self.node(op_type, inputs, attributes)[0]

    def __getitem__(self, value: ir.Value | None) -> Fact:
        return self.shapes[value]

    def constant(self, array: Any, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        """An array as it is, or Python numbers in `dtype`."""
        if not isinstance(array, np.ndarray):
            array = np.array(array, dtype.numpy())
        return self.Constant(value=ir.Attr("value", ir.AttributeType.TENSOR, ir.Tensor(array)))

    def best(self, value: ir.Value | None) -> ir.Value | None:
        """The simplest value that equals `value`; None while it is still being simplified."""
        return value and self._best.get(self.shapes.origin(value))

    def node(
        self,
        op_type: str,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any],
        *,
        outputs: int = 1,
        name: str | None = None,
        callee: ir.Function | None = None,
    ) -> list[ir.Value]:
        """Add a standard operator, or a call of `callee`."""
        operands = [
            x if x is None else self.best(x) or x if isinstance(x, ir.Value) else self.constant(x)
            for x in inputs
        ]
        if op_type.startswith("Scatter"):
            name = f"{name or marks.EXACT_SCATTER}/{IN_RANGE}"
        elif op_type == "GatherND":
            name = IN_RANGE
        node = ir.node(op_type, operands, attributes, num_outputs=outputs, name=name or op_type)
        if callee is not None:
            node.domain, node.overload = callee.domain, callee.overload
            self._function.opset_imports[callee.domain] = 1
        for value in node.outputs:
            value.name = op_type.lower()
        self._graph.append(node)
        self.shapes.add(node, branches_added=op_type == "If")
        return [self._simplest(node, value) for value in node.outputs]

    def _simplest(self, node: ir.Node, value: ir.Value) -> ir.Value:
        origin = self.shapes.origin(value)
        if origin in self._simplifying:
            return value
        if origin not in self._best:
            self._simplifying.add(origin)
            self._best[origin] = simplify(self, node, value) or value
            self._simplifying.remove(origin)
        return self._best[origin]

    def call(self, function: ir.Function, inputs: Sequence[ir.Value]) -> list[ir.Value]:
        """The results of a definition: by its rule, or else by its body."""
        rule = self.rules.get(marks.template_of(function) or "")
        result = rule and rule(self, Call(function, inputs))
        if result is None:
            return self.inline(function, inputs)
        return result if isinstance(result, list) else [result]

    def inline(self, function: ir.Function, inputs: Sequence[ir.Value]) -> list[ir.Value]:
        """The results of a definition's own body."""
        # A failed check is reported by its node's name.
        label = function.name if marks.template_of(function) == "require" else None
        return self._replay(function.graph, dict(zip(function.inputs, inputs, strict=True)), label)

    def _replay(self, graph: ir.Graph, values: dict[ir.Value, ir.Value], label: str | None) -> list[ir.Value]:
        for node in graph:
            inputs: list[Any] = [value and values[value] for value in node.inputs]
            callee = self._functions.get(node.op_identifier())
            if callee is not None and marks.is_definition(callee):
                results = self.call(callee, inputs)
            elif is_operator(node, "If"):
                then, otherwise = (
                    functools.partial(self._replay, node.attributes[name].as_graph(), values, label)
                    for name in ("then_branch", "else_branch")
                )
                results = self.branch(inputs[0], then, otherwise)
            elif is_operator(node, "Loop"):
                body = node.attributes["body"].as_graph()

                def turn(*state: ir.Value, body: ir.Graph = body) -> list[ir.Value]:
                    return self._replay(body, values | dict(zip(body.inputs, state, strict=True)), label)

                results = self.loop(*inputs, body=turn)
            else:
                count = len(node.outputs)
                results = self.node(
                    node.op_type, inputs, node.attributes, outputs=count, name=label, callee=callee
                )
            values.update(zip(node.outputs, results, strict=True))
        return [values[value] for value in graph.outputs]

    def branch(
        self,
        condition: ir.Value,
        then: Callable[[], Sequence[ir.Value]],
        otherwise: Callable[[], Sequence[ir.Value]],
    ) -> list[ir.Value]:
        """An If, or just the branch that is taken if the condition is known."""
        if (known := self[condition].numbers) is not None:
            return list(then() if known[0] else otherwise())
        graphs = {"then_branch": self._subgraph(then), "else_branch": self._subgraph(otherwise)}
        return self.node("If", [condition], graphs, outputs=len(graphs["then_branch"].outputs))

    def loop(self, *inputs: ir.Value | None, body: Callable[..., Sequence[ir.Value]]) -> list[ir.Value]:
        """A Loop. `body` maps the counter, the condition and the carried values to the last two."""
        facts = [
            Fact(ir.DataType.INT64, ()),
            Fact(ir.DataType.BOOL, ()),
            *(Fact(self[x].dtype) for x in inputs[2:]),
        ]
        graph = self._subgraph(body, facts)
        for value, fact in zip(graph.inputs, facts[:2], strict=False):  # onnxruntime needs these two declared
            value.type, value.shape = ir.TensorType(fact.dtype), ir.Shape([])  # type: ignore[arg-type]
        return self.node("Loop", inputs, {"body": graph}, outputs=len(graph.outputs) - 1)

    def _subgraph(self, body: Callable[..., Sequence[ir.Value]], facts: Sequence[Fact] = ()) -> ir.Graph:
        inputs = [
            ir.Value(name=name)
            for name, _ in zip(["turn", "running", *["carried"] * len(facts)], facts, strict=False)
        ]
        outer, self._graph = self._graph, ir.Graph(inputs, [], nodes=[], name="body")
        with self.shapes.scope():
            for value, fact in zip(inputs, facts, strict=True):
                self.shapes.define(value, fact)
                self._best[value] = value
            self._set_outputs(body(*inputs))
        inner, self._graph = self._graph, outer
        return inner

    def _set_outputs(self, values: Sequence[ir.Value]) -> None:
        """Each output needs a node of its own in the graph."""
        for value in values:
            producer = value.producer()
            if producer is None or producer.graph is not self._graph or value in self._graph.outputs:
                self._graph.append(
                    ir.node("Identity", [value], outputs=[ir.Value(name=value.name)], name="Identity")
                )
                self.shapes.add(self._graph[-1])
                value = self._graph[-1].outputs[0]
            self._graph.outputs.append(value)

    def finish(self, outputs: Mapping[str, ir.Value]) -> ir.Function:
        """The function, still without a name."""
        self._set_outputs(list(outputs.values()))
        for name, value in zip(outputs, self._graph.outputs, strict=True):
            value.name = name
        remove_dead_code(self._graph)
        _sink_into_branches(self._graph)
        name_uniquely(self._graph)
        return self._function


def _sink_into_branches(graph: ir.Graph) -> None:
    """Move each node that only one branch of an If needs into that branch, so that the other does not pay for it."""
    branches = [branch for node in graph if is_operator(node, "If") for branch in subgraphs(node)]
    home = {node: branch for branch in branches for node in branch.all_nodes()}
    for node in reversed(list(graph)):
        places = {home.get(user) for user in node.successors()}
        branch = places.pop() if len(places) == 1 else None
        if branch is not None and not any(value.is_graph_output() for value in node.outputs):
            graph.remove(node)
            branch.insert_before(branch[0], node)
            home[node] = branch
