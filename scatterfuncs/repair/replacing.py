"""Replace scatter nodes by calls of the library, in a form whose sorts can be shared and Gathers fused."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.analysis.index_patterns import Rows
from scatterfuncs.editing import Names, Replacement, remove_unused
from scatterfuncs.export.linking import Linker
from scatterfuncs.functions.onnx import scatter_elements, scatter_nd
from scatterfuncs.scripting import Variant

_TO_THE_END = 2**63 - 1


@dataclasses.dataclass(frozen=True)
class Scatter:
    """A node to replace, with what was recognised in its operands."""

    node: ir.Node
    reduction: str
    rows: Rows | None = None
    gather: ir.Node | None = None
    dtype: ir.DataType = ir.DataType.UNDEFINED


def replace_scatters(model: ir.Model, scatters: Sequence[Scatter]) -> None:
    """The nodes must be in the main graph or its subgraphs, in order, and the opset 13 or later."""
    names, linker = Names(model.graph), Linker(model)
    indices: dict[Any, ir.Value] = {}
    writers = [_Writer(scatter, names, linker, indices) for scatter in {s.node: s for s in scatters}.values()]
    # All are placed before any node goes, since one's result may be another's operand.
    results = [writer.write() for writer in writers]
    operands = [value for writer in writers for value in writer.node.inputs]
    for writer, result in zip(writers, results, strict=True):
        writer.commit([result])
    remove_unused(operands)


class _Writer(Replacement):
    """The nodes for one scatter. They mean the same in every opset from 13."""

    def __init__(self, scatter: Scatter, names: Names, linker: Linker, indices: dict[Any, ir.Value]) -> None:
        super().__init__(scatter.node, names, {})
        self._scatter, self._linker, self._indices = scatter, linker, indices
        self.gather = scatter.rows.gather if scatter.rows else scatter.gather

    def write(self) -> ir.Value:
        scatter, (data, indices, updates) = self._scatter, self.node.inputs
        if scatter.rows is not None:
            return self._rows(scatter.rows)
        if self.node.op_type == "ScatterND":
            updates = self._gathered(None) if self.gather else updates
            return self._call(scatter_nd, data, indices, updates, reduction=scatter.reduction)
        axis = self.node.attributes.get_int("axis", 0)
        return self._call(scatter_elements, data, indices, updates, axis=axis, reduction=scatter.reduction)

    def _call(self, variant: Variant, *inputs: ir.Value | None, **options: Any) -> ir.Value:
        callee, node = self._linker.add(variant.function(**options)), self.node
        call = ir.node(callee.name, inputs, domain=callee.domain, name=node.name, doc_string=node.doc_string)
        call.metadata_props.update(node.metadata_props)
        return self.add(call)[0]

    def _rows(self, rows: Rows) -> ir.Value:
        # What lies beyond the updates is cut off, and joined on again.
        data, remainders = rows.data, []
        for axis in rows.loose_axes:
            size, axes = self._size(rows.updates, axis), self.constant([axis])
            remainders.append((axis, self.op("Slice", data, size, self.constant([_TO_THE_END]), axes)))
            data = self.op("Slice", data, self.constant([0]), size, axes)
        index, reduction = self._index(rows), self._scatter.reduction
        if rows.fill and reduction in ("none", "max", "min") and self._scatter.dtype != ir.DataType.BOOL:
            result = self._fill(data, index, rows, rows.fill)
        else:
            order = [rows.axis, *(i for i in range(rows.rank) if i != rows.axis)] if rows.axis else None
            updates = self._gathered(order) if self.gather else self._transposed(rows.updates, order)
            result = self._call(
                scatter_nd, self._transposed(data, order), index, updates, reduction=reduction
            )
            result = self._transposed(result, order and [order.index(i) for i in range(rows.rank)])
        for axis, remainder in reversed(remainders):
            result = self.op("Concat", result, remainder, axis=axis)
        return result

    def _index(self, rows: Rows) -> ir.Value:
        """`[E, 1]`; one value for all the scatters of a graph that share it."""
        key = self.node.graph, rows.index, rows.count
        if key not in self._indices:
            index = rows.index
            if rows.count is not None:
                flat = self.op("Reshape", index, self.constant([-1]))
                index = self.op("Expand", flat, self._size(rows.updates, rows.axis))
            self._indices[key] = self.op("Reshape", index, self.constant([-1, 1]))
        return self._indices[key]

    def _fill(self, data: ir.Value, index: ir.Value, rows: Rows, fill: ir.Node) -> ir.Value:
        """Every update is one number, as in torch's `include_self=False`: it only matters which rows are named."""
        reduction = self._scatter.reduction
        if fill.op_type == "Expand":
            number = fill.inputs[0]
        else:
            number = self.op("ConstantOfShape", self.constant([1]), **fill.attributes)
        zero, one = (self.constant(n, ir.DataType.INT32) for n in (0, 1))
        named = self._call(
            scatter_nd,
            self.op("Expand", zero, self._size(data, rows.axis)),
            index,
            self.op("Expand", one, self._size(index, 0)),
            reduction="none" if reduction == "none" else "max",
        )
        column = self.constant([-1 if i == rows.axis else 1 for i in range(rows.rank)])
        mask = self.op("Reshape", self.op("Equal", named, one), column)
        new = number if reduction == "none" else self.op(reduction.capitalize(), data, number)
        return self.op("Where", mask, new, data)

    def _gathered(self, order: list[int] | None) -> ir.Value:
        """The messages anew, for this call alone and in the form that export fuses."""
        assert self.gather is not None
        table, source = self.gather.inputs
        assert table is not None
        return self.op(
            "Gather", self._transposed(table, order), self.op("Reshape", source, self.constant([-1]))
        )

    def _transposed(self, value: ir.Value, order: list[int] | None) -> ir.Value:
        return self.op("Transpose", value, perm=order) if order else value

    def _size(self, value: ir.Value, axis: int) -> ir.Value:
        return self.op("Gather", self.op("Shape", value), self.constant([axis]))
