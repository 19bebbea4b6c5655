"""Nodes, attributes and arrays as short lines of text."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.model.attributes import Attribute, Sparse, Tensor
from scatterfuncs.equivalence.model.graphs import INITIALIZER, Graph, Node
from scatterfuncs.equivalence.model.signatures import type_name, type_text

_SHOWN = 8
_LONGEST_NAME = 48


def printable(text: str) -> str:
    """A name in a model may hold line breaks or a terminal's escape codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(items: list[str], total: int | None = None) -> str:
    hidden = (len(items) if total is None else total) - _SHOWN
    return ", ".join(items[:_SHOWN] + ([f"... {hidden:,} more"] if hidden > 0 else []))


def element_text(element: Any) -> str:
    return repr(element)[:60] if isinstance(element, str | bytes) else str(element)


def value_text(value: Any) -> str:
    if isinstance(value, list):
        return f"sequence({listed([value_text(item) for item in value[:_SHOWN]], len(value))})"
    if not isinstance(value, np.ndarray):
        return str(value)[:200]
    kind = "string" if value.dtype == object else value.dtype.name
    elements = listed([element_text(element) for element in value.flat[:_SHOWN]], value.size)
    return f"{kind}{list(value.shape)} {{{elements}}}"


def _item_text(item: Any) -> str:
    if isinstance(item, Tensor):
        if item.size > 64:
            return f"{type_name(item.proto.data_type)}{list(item.proto.dims)}"
        return value_text(item.array())
    if isinstance(item, Sparse):
        return f"sparse {list(item.dims)} with {_item_text(item.values)} at {_item_text(item.indices)}"
    if isinstance(item, Graph):
        return "<graph>"
    if isinstance(item, onnx.TypeProto):
        return type_text(item)
    if isinstance(item, bytes):
        return element_text(item.decode(errors="replace"))
    return str(np.float32(item) if isinstance(item, float) else item)


def attribute_text(attribute: Attribute | None) -> str:
    if attribute is None:
        return "not set"
    if attribute.reference:
        return f"@{attribute.reference}"
    text = listed([_item_text(item) for item in attribute.items[:_SHOWN]], len(attribute.items))
    return f"[{text}]" if isinstance(attribute.value, list) else text


def _name_text(name: str) -> str:
    """Exporters put the path first, and what tells values apart last."""
    return (name or '""') if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def node_text(node: Node) -> str:
    outputs = listed(list(map(_name_text, node.outputs)))
    if node.op == INITIALIZER:
        return f"{outputs} = {attribute_text(node.attributes['value'])}"
    attributes = listed(
        [
            f"{name}={attribute_text(value)}"
            for name, value in node.attributes.items()
            if not value.holds_graphs
        ]
    )
    operator = f"{node.domain}::{node.op}" if node.domain else node.op
    inputs = listed(list(map(_name_text, node.inputs)))
    return f"{outputs} = {operator}{f'<{attributes}>' if attributes else ''}({inputs})"
