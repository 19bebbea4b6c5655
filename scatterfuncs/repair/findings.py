"""What `lint` says of a node."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import onnx_ir as ir

from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.editing import describe, label

_PLACE = "scatterfuncs.place"
SUCCESSOR = " -> "
"""Joins a replaced node's name to that of one of the library's scatters, which must keep its own."""

RULES = (
    "constant-type",
    "does-not-load",
    "invalid-shape",
    "lost-mean",
    "lost-nan",
    "lost-repeats",
    "lost-updates",
    "missing-function",
    "missing-import",
    "mixed-types",
    "new-opset",
    "no-kernel",
    "not-portable",
    "open-script",
    "removed-operator",
    "slow-scatter",
    "stale-type",
    "unknown-reduction",
    "unsafe-on-gpu",
)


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
        severity: "slow" if the model only takes too long, and "wrong" if it may fail or give wrong values.
        cost: The operators that the fix adds, and any price in time. Empty if there is no fix.

    Example:
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 10, opset_import: ["": 18]>
        ...     g (float[N, 64] x, int64[E, 1] i, float[E, 64] u) => (float[N, 64] y) {
        ...         y = ScatterND<reduction = "add">(x, i, u)
        ...     }''')
        >>> (finding,) = sf.lint(model, ignore=["does-not-load"])
        >>> finding.rule, finding.node, finding.severity, finding.mendable
        ('lost-updates', 'y', 'wrong', True)
    """

    rule: str
    node: str
    op_type: str
    where: str
    reason: str
    mendable: bool = True
    severity: str = "wrong"
    cost: str = ""

    def __str__(self) -> str:
        subject = f"{self.op_type} node {self.node!r} in {self.where}" if self.op_type else self.where
        fix = self.cost if self.mendable else "cannot be mended"
        return f"{self.rule}: {subject}: {self.reason} ({'; '.join(filter(None, (self.severity, fix)))})"

    def to_dict(self) -> dict[str, Any]:
        """The attributes, ready for `json.dumps`.

        Example:
            >>> sf.Finding("lost-nan", "pool", "ScatterND", "the main graph", "NaN is lost").to_dict()["node"]
            'pool'
        """
        return dataclasses.asdict(self)


def record_places(model: ir.Model) -> None:
    """Note where each node is, so that findings name it as the user knows it even after inlining."""
    _record(model.graph, "the main graph")
    for function in model.functions.values():
        _record(function.graph, f"function {function.name!r}")


def _record(graph: ir.Graph, where: str) -> None:
    for node in graph:
        node.meta[_PLACE] = label(node), node.op_type, where
        for attribute in node.attributes.values():
            if isinstance(attribute.value, ir.Graph):
                _record(attribute.value, f"the {attribute.name} of {describe(node)} in {where}")


def name_of(node: ir.Node) -> str:
    """The name by which findings and users know a node."""
    return str(node.meta[_PLACE][0]) if _PLACE in node.meta else label(node)


def finding(rule: str, node: ir.Node, reason: str, cost: str | None) -> Finding:
    """`cost` is None for a fault that cannot be mended."""
    _, op_type, where = node.meta.get(_PLACE, ("", node.op_type, "the model"))
    severity = "slow" if rule == "slow-scatter" else "wrong"
    return Finding(rule, name_of(node), op_type, where, reason, cost is not None, severity, cost or "")


def given_up(finding: Finding, why: str = "") -> Finding:
    if not finding.mendable:
        return finding
    return dataclasses.replace(finding, reason=finding.reason + (why and f"; {why}"), mendable=False, cost="")


@dataclasses.dataclass(frozen=True)
class Waivers:
    """What the user has said need not be reported or mended."""

    ignore: frozenset[str] = frozenset()
    assume_unique: frozenset[str] = frozenset()

    @classmethod
    def checked(cls, model: ir.Model, ignore: Iterable[str], assume_unique: Iterable[str]) -> Waivers:
        nodes = list(all_nodes(model))
        known = {
            *(value.name for node in nodes for value in node.outputs),
            *((node.name or "").partition(SUCCESSOR)[0] for node in nodes),
        }
        rules = f"nodes of the model or rules ({', '.join(RULES)})"
        return cls(
            _names("ignore", ignore, known | {*RULES}, rules),
            _names("assume_unique", assume_unique, known, "nodes of the model"),
        )

    def ignores(self, rule: str, node: ir.Node | None = None) -> bool:
        return rule in self.ignore or (node is not None and _is_among(node, self.ignore))

    def is_unique(self, node: ir.Node) -> bool:
        return _is_among(node, self.assume_unique)


def _is_among(node: ir.Node, names: frozenset[str]) -> bool:
    return not names.isdisjoint([name_of(node), *(value.name for value in node.outputs)])


def _names(argument: str, given: Iterable[str], known: set[str | None], what: str) -> frozenset[str]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{argument} must hold names, as strings; got {name!r}")
        if not name or name not in known:
            raise ValueError(f"{argument} must name {what}; got {name!r}")
    return frozenset(names)
