"""The types in which values made of literals, attributes, loop counters and sizes are computed."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from scatterfuncs.analysis import kernel_support, schemas
from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.schemas import same_type_inputs
from scatterfuncs.graph.call_graph import Functions
from scatterfuncs.graph.nodes import is_operator
from scatterfuncs.passes.constants import FLOATS, Literal
from scatterfuncs.passes.flow import Cluster
from scatterfuncs.passes.type_groups import ANY_TYPE, Group

_INT64, _UINT64, _BOOL = ir.DataType.INT64, ir.DataType.UINT64, ir.DataType.BOOL
_FLOAT, _DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE


class ScalarTypes:
    """Whole numbers stay int64 until they meet a float, as in Python.

    A division of whole numbers truncates, as that of integer tensors does, unless its result may meet a float.
    """

    def __init__(self, cluster: Cluster, literals: Sequence[Literal], opset: int) -> None:
        self._types = {literal.value: literal.dtype for literal in literals}
        self.groups: dict[Group, ir.DataType] = {}
        self.never_whole: set[ir.Value] = set()
        """The values that come from an operator which takes only floats."""
        arrays = [literal.dtype for literal in literals if literal.typed and literal.dtype in FLOATS]
        self._float = arrays[0] if arrays else _DOUBLE if runs_in_double(cluster, opset) else _FLOAT
        self._fractional: set[Group] = set()
        self._settle(cluster.groups)

        floats = [group for group, dtype in self.groups.items() if dtype in FLOATS and not group.cast]
        pending = [use.value for group in floats for use in group.uses]
        pending += [d.use.value for d in cluster.demands if not d.is_index and d.known in (None, *FLOATS)]
        makers = {value: group for group in cluster.groups for value in group.results}
        while pending:
            if (group := makers.pop(pending.pop(), None)) is not None:
                pending += [use.value for use in group.uses]
                if group.divides and self.groups[group] not in FLOATS:
                    self._fractional.add(group)
        self._settle(cluster.groups)

    def of(self, value: ir.Value) -> ir.DataType:
        return self._types[value]

    def _settle(self, groups: Sequence[Group]) -> None:
        """A loop's next value may widen its start, so this repeats until nothing changes."""
        before = None
        while before != (self.groups, len(self.never_whole)):
            before = dict(self.groups), len(self.never_whole)
            for group in groups:
                self.groups[group] = group.declared or self._choose(group)
                self._types.update(dict.fromkeys(group.results, self.groups[group]))
                if group.allowed <= FLOATS or any(use.value in self.never_whole for use in group.uses):
                    self.never_whole.update(group.results)

    def _choose(self, group: Group) -> ir.DataType:
        dtypes = {self._types[use.value] for use in group.uses if use.value in self._types}
        floats = [_FLOAT] if group.pinned and group.allowed is ANY_TYPE else [self._float, _DOUBLE, _FLOAT]
        integers = [_UINT64, _INT64] if _UINT64 in dtypes else [_INT64, ir.DataType.INT32, _UINT64]
        choices = (
            [*floats, *integers] if dtypes & FLOATS or group in self._fractional else [*integers, *floats]
        )
        if dtypes == {_BOOL}:
            choices.insert(0, _BOOL)
        return next(
            (dtype for dtype in (*choices, *sorted(group.allowed)) if dtype in group.allowed), choices[0]
        )


def runs_in_double(cluster: Cluster, opset: int) -> bool:
    """Whether onnxruntime has a float64 kernel for each operator of the cluster that takes only floats."""
    for group in cluster.groups:
        node = group.results[0].producer() if group.results and group.allowed <= FLOATS else None
        if node is not None and (schema := schemas.schema_of(node, opset)) is not None:
            binding = schemas.bind(node, schema, dict.fromkeys(group.results, _DOUBLE))
            if not kernel_support.runs(node, schema, binding):
                return False
    return True


def mistyped_sizes(owner: ir.Graph | ir.Function, functions: Functions) -> dict[ir.Value, None]:
    """The sizes and loop counters behind each int64 operand that must share a type with one of another type."""
    nodes = list(owner.all_nodes())
    sizes = {node.outputs[0] for node in nodes if is_operator(node, "Shape", "Size")}
    sizes.update(
        v for n in nodes if is_operator(n, "Loop") for v in n.attributes["body"].as_graph().inputs[:1]
    )
    if not sizes:
        return {}
    types = infer_element_types(owner, opset_imports=owner.opset_imports, functions=functions)
    pending: list[ir.Value] = []
    for node in nodes:
        if len({types.get(value) for value in node.inputs if value is not None}) > 1:
            for group in same_type_inputs(node, owner.opset_imports):
                values = [value for slot in group if (value := node.inputs[slot]) in types]
                if any(types[value] != _INT64 for value in values):
                    pending += [value for value in values if types[value] == _INT64]
    seen = set(pending)
    for value in pending:
        if value not in sizes and (producer := value.producer()) is not None:
            behind = {v for v in producer.inputs if v is not None and types.get(v) == _INT64} - seen
            seen |= behind
            pending += behind
    return dict.fromkeys(seen & sizes)
