"""What a function's inputs and attributes are known to be, from the places that call it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import onnx_ir as ir

_T = TypeVar("_T")
_KEEP_INTEGERS = ("Cast", "CastLike", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


class NotConstantError(Exception):
    """A value is computed at run time, or differs from one call of its function to the next."""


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
        node = value.producer()
        if node is None:
            if value.const_value is not None and not value.is_graph_input():
                return [int(element) for element in value.const_value.numpy().flat]
            function, calls = self._callers(value.graph)
            if value not in function.inputs:
                raise NotConstantError
            at = function.inputs.index(value)
            return _agreed([self.integers(c.inputs[at] if at < len(c.inputs) else None) for c in calls])
        if node.domain == "" and node.op_type in _KEEP_INTEGERS:
            return self.integers(node.inputs[0])
        if node.domain == "" and node.op_type == "Neg":
            return [-element for element in self.integers(node.inputs[0])]
        if node.domain == "" and node.op_type == "Concat":
            return [element for part in node.inputs for element in self.integers(part)]
        if node.domain == "" and node.op_type == "Constant":
            attribute = self.attribute(node, next(iter(node.attributes)))
            if attribute is not None:
                return [int(element) for element in ir.tensor(attribute.value).numpy().flat]
        raise NotConstantError

    def _callers(self, graph: ir.Graph | None) -> tuple[ir.Function, list[ir.Node]]:
        """The function that holds `graph`, and the nodes that call it. Found anew, as nodes get replaced."""
        calls = defaultdict(list)
        functions = self._model.functions.values()
        for root in (self._model.graph, *(function.graph for function in functions)):
            for node in root.all_nodes():
                calls[node.op_identifier()].append(node)
        for function in functions:
            if graph in (function.graph, *function.subgraphs()):
                return function, calls[function.identifier()]
        raise NotConstantError


def _agreed(values: Sequence[_T]) -> _T:
    if not values or any(value != values[0] for value in values):
        raise NotConstantError
    return values[0]
