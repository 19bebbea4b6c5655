"""What `lint` says of a node."""

from __future__ import annotations

import dataclasses
from typing import Any

import onnx_ir as ir

from scatterfuncs.editing import describe

_PLACE = "scatterfuncs.place"


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault of a model.

    Attributes:
        rule: The kind of fault, such as "lost-updates".
        node: The node's name, or its first output's if it has none. Empty for a fault of the whole model.
        op_type: The node's operator.
        where: The graph or function that holds the node, in words.
        reason: What goes wrong.
        mendable: Whether `rewrite` mends it.
    """

    rule: str
    node: str
    op_type: str
    where: str
    reason: str
    mendable: bool = True

    def __str__(self) -> str:
        subject = f"{self.op_type} node {self.node!r} in {self.where}" if self.op_type else self.where
        return f"{self.rule}: {subject}: {self.reason}{'' if self.mendable else ' (cannot be mended)'}"

    def to_dict(self) -> dict[str, Any]:
        """The attributes, ready for `json.dumps`."""
        return dataclasses.asdict(self)


def record_places(model: ir.Model) -> None:
    """Note where each node is, so that findings name it as the user knows it even after inlining."""
    _record(model.graph, "the main graph")
    for function in model.functions.values():
        _record(function.graph, f"function {function.name!r}")


def _record(graph: ir.Graph, where: str) -> None:
    for node in graph:
        name = node.name or next((value.name for value in node.outputs if value.name), "")
        node.meta[_PLACE] = name, node.op_type, where
        for attribute in node.attributes.values():
            if isinstance(attribute.value, ir.Graph):
                _record(attribute.value, f"the {attribute.name} of {describe(node)} in {where}")


def finding(rule: str, node: ir.Node, reason: str, *, mendable: bool = True) -> Finding:
    name, op_type, where = node.meta.get(_PLACE, (node.name or "", node.op_type, "the model"))
    return Finding(rule, name, op_type, where, reason, mendable)
