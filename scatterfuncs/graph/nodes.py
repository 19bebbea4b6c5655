"""A node's operator, subgraphs and attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import onnx_ir as ir

Attributes = Mapping[str, ir.Attr]


def is_operator(node: ir.Node | None, *op_types: str) -> bool:
    """Whether `node` is one of these standard operators."""
    return node is not None and node.op_type in op_types and not node.domain


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS and not attribute.is_ref():
            yield from attribute.as_graphs()


def bound_attributes(node: ir.Node, bindings: Attributes | None) -> dict[str, ir.Attr]:
    """The node's attributes with references resolved. With no `bindings`, references stay as they are."""
    bound = {}
    for name, attribute in node.attributes.items():
        if attribute.ref_attr_name is None or bindings is None:
            bound[name] = attribute
        elif attribute.ref_attr_name in bindings:
            bound[name] = bindings[attribute.ref_attr_name]
    return bound


def call_bindings(node: ir.Node, callee: ir.Function, bindings: Attributes | None) -> dict[str, ir.Attr]:
    """The attributes that `callee` sees in this call."""
    defaults = {name: given for name, given in callee.attributes.items() if given.value is not None}
    return defaults | bound_attributes(node, bindings)


def bind_attributes(function: ir.Function, bindings: Attributes) -> None:
    """Replace the references to attributes in a function's body by their values."""
    for node in function.all_nodes():
        bound = bound_attributes(node, bindings)
        node.attributes.clear()
        for name, attribute in bound.items():
            node.attributes[name] = ir.Attr(name, attribute.type, attribute.value)
