"""What a function's inputs and attributes are known to be, from the places that call it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

import onnx_ir as ir

from scatterfuncs.analysis.facts import VIEWS, constant_tensor
from scatterfuncs.analysis.like_calls import signature
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.nodes import call_bindings
from scatterfuncs.graph.walking import made_by, skip_back

_T = TypeVar("_T")


class NotConstantError(Exception):
    """A value is computed at run time, or differs from one call of its function to the next."""


def shapes_by_call(model: ir.Model) -> Iterator[tuple[ir.Graph, Shapes]]:
    """The main graph, and each function's body once for each kind of call, with the facts of their values."""
    seen: set[Hashable] = set()
    pending = [(model.graph, Shapes(model))]
    for graph, shapes in pending:
        yield graph, shapes
        for node in graph.all_nodes():
            if (callee := model.functions.get(node.op_identifier())) is None:
                continue
            facts = [shapes[value] for value in node.inputs]
            if (key := (callee, signature(facts))) not in seen:
                seen.add(key)
                bindings = call_bindings(node, callee, None)
                pending.append((callee.graph, Shapes.of_call(model.functions, callee, facts, bindings)))


class CallSites:
    """Looks through function boundaries for what every caller agrees on."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model

    def attribute(self, node: ir.Node, name: str) -> ir.Attr | None:
        """The node's attribute, with a reference followed to the callers; None if it is not given."""
        attribute = node.attributes.get(name)
        if attribute is None or attribute.ref_attr_name is None:
            return attribute
        function, calls = self._callers(node.graph)
        default = function.attributes.get(attribute.ref_attr_name)
        given = [self.attribute(call, attribute.ref_attr_name) or default for call in calls]
        value = _agreed([a.value if a is not None else None for a in given])
        return None if value is None else ir.Attr(name, attribute.type, value)

    def integers(self, value: ir.Value | None) -> list[int]:
        """The elements of a small constant such as a list of axes; none for an omitted input."""
        if value is None:
            return []
        value = skip_back(value, "Cast", "CastLike", *VIEWS)
        if (tensor := constant_tensor(value)) is not None:
            return [int(element) for element in tensor.numpy().flat]
        if value.is_graph_input():
            function, calls = self._callers(value.graph)
            if value in function.inputs:
                at = function.inputs.index(value)
                return _agreed([self.integers(c.inputs[at] if at < len(c.inputs) else None) for c in calls])
        elif node := made_by(value, "Neg", "Concat"):
            sign = -1 if node.op_type == "Neg" else 1
            return [sign * element for part in node.inputs for element in self.integers(part)]
        elif (node := made_by(value, "Constant")) and (
            given := self.attribute(node, next(iter(node.attributes)))
        ):
            return [int(element) for element in ir.tensor(given.value).numpy().flat]
        raise NotConstantError

    def _callers(self, graph: ir.Graph | None) -> tuple[ir.Function, list[ir.Node]]:
        """The function that holds `graph`, and the nodes that call it. Found anew, as nodes get replaced."""
        for key, function in self._model.functions.items():
            if graph in (function.graph, *function.subgraphs()):
                return function, [node for node in all_nodes(self._model) if node.op_identifier() == key]
        raise NotConstantError


def _agreed(values: Sequence[_T]) -> _T:
    if not values or any(value != values[0] for value in values):
        raise NotConstantError
    return values[0]
