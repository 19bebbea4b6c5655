"""Replace scatter nodes by calls of the library."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Array
from scatterfuncs.analysis.index_grids import Block, Span
from scatterfuncs.analysis.index_patterns import Rows
from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.functions.onnx import scatter_elements, scatter_nd
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.reductions import COMBINERS, SELECTING
from scatterfuncs.functions.steps import choose
from scatterfuncs.functions.torch.views import write_slice
from scatterfuncs.graph.dead_code import remove_unused
from scatterfuncs.graph.editing import Names, Replacement
from scatterfuncs.graph.linking import Linker
from scatterfuncs.limits import INT64_MAX
from scatterfuncs.scripting.template import Template

_ALLOWZERO_OPSET = 14


@dataclasses.dataclass(frozen=True, eq=False)
class Scatter:
    """A node to replace. Of `block`, `rows` and `positions`, the first that is given decides how.

    Attributes:
        block: The slices that it writes.
        rows: The whole rows that a ScatterElements writes.
        positions: The constant coordinates that it writes, in data of a fixed shape.
        unique: Whether no position is named twice.
    """

    node: ir.Node
    reduction: str
    block: Block | None = None
    rows: Rows | None = None
    positions: Array | None = None
    unique: bool = False


def replace_scatters(model: ir.Model, scatters: Sequence[Scatter], facts: Shapes) -> None:
    """The nodes must be in the main graph or its subgraphs, in order, and the opset 13 or later."""
    shared = _Shared(Names(model.graph), Linker(model), facts, standard_opset(model.graph, model))
    writers = [_Writer(scatter, shared) for scatter in {s.node: s for s in scatters}.values()]
    # All are placed before any node goes, since one's result may be another's operand.
    results = [writer.write() for writer in writers]
    operands = [value for writer in writers for value in writer.node.inputs]
    for writer, result in zip(writers, results, strict=True):
        writer.commit([result])
    remove_unused(operands)


@dataclasses.dataclass(frozen=True)
class _Shared:
    names: Names
    linker: Linker
    facts: Shapes
    opset: int
    indices: dict[Any, ir.Value] = dataclasses.field(default_factory=dict)


class _Writer(Replacement):
    """The nodes for one scatter."""

    def __init__(self, scatter: Scatter, shared: _Shared) -> None:
        super().__init__(scatter.node, shared.names, {})
        self._scatter, self._shared, self._facts = scatter, shared, shared.facts
        self._options = {"reduction": scatter.reduction, "unique_indices": scatter.unique}

    def write(self) -> ir.Value:
        scatter = self._scatter
        if scatter.block is not None:
            return self._block(scatter.block)
        if scatter.rows is not None:
            return self._rows(scatter.rows)
        if scatter.positions is not None:
            return self._constant_rows(scatter.positions)
        if self.node.op_type == "ScatterND":
            return self._call(scatter_nd, *self.node.inputs, **self._options)
        axis = self.node.attributes.get_int("axis", 0)
        return self._call(scatter_elements, *self.node.inputs, axis=axis, **self._options)

    def _call(self, template: Template, *inputs: ir.Value | None, **options: Any) -> ir.Value:
        callee, node = self._shared.linker.add(template.function(**options)), self.node
        call = ir.node(callee.name, inputs, domain=callee.domain, doc_string=node.doc_string)
        call.metadata_props.update(node.metadata_props)
        return self.add(call)[0]

    def _block(self, block: Block) -> ir.Value:
        data, _, updates = self.node.inputs
        reduction = self._scatter.reduction
        bounds = [(self._bound(span.start), self._bound(span.end), span) for span in block.spans]
        needs_old = reduction != "none" or not block.is_aligned
        parts = [data]  # each is the one before, narrowed along one more axis
        for start, end, span in bounds if needs_old else bounds[:-1]:
            axis, step = self.constant([span.axis]), self.constant([span.step])
            parts.append(self.op("Slice", parts[-1], start, end, axis, step))
        if not block.is_aligned:
            zero = {"allowzero": 1} if self._shared.opset >= _ALLOWZERO_OPSET else {}
            updates = self.op("Reshape", updates, self.op("Shape", parts[-1]), **zero)
        if reduction != "none":
            updates = self.op(COMBINERS[reduction], parts[-1], updates)
        for part, (start, end, span) in reversed(list(zip(parts, bounds, strict=False))):
            updates = self._write_span(part, updates, start, end, span)
        return updates if updates and self.nodes else self.op("Identity", updates)

    def _write_span(
        self, data: ir.Value | None, updates: ir.Value | None, start: ir.Value, end: ir.Value, span: Span
    ) -> ir.Value:
        steps = [self.constant([span.step])] if span.step != 1 else []
        return self._call(write_slice, data, updates, start, end, *steps, dim=span.axis, step=bool(steps))

    def _bound(self, bound: int | ir.Value) -> ir.Value:
        return self.constant([bound]) if isinstance(bound, int) else self._vector(bound)

    def _constant_rows(self, positions: Array) -> ir.Value:
        data, _, updates = self.node.inputs
        shape: Any = self._facts[data].shape
        sizes, row = shape[: positions.shape[1]], shape[positions.shape[1] :]
        index = self.constant(np.ravel_multi_index(tuple(positions.T), sizes).tolist())
        data, updates = (
            self._shaped(data, (math.prod(sizes), *row)),
            self._shaped(updates, (len(positions), *row)),
        )
        result = self._call(scatter_rows, data, index, updates, axis=0, **self._options)
        return result if len(sizes) == 1 else self.op("Reshape", result, self.constant(shape))

    def _shaped(self, value: ir.Value | None, shape: tuple[int, ...]) -> ir.Value | None:
        return value if self._facts[value].shape == shape else self.op("Reshape", value, self.constant(shape))

    def _rows(self, rows: Rows) -> ir.Value:
        # What lies beyond the updates is cut off, and joined on again.
        data, remainders = rows.data, []
        for axis in rows.loose_axes:
            size, axes = self._size(rows.updates, axis), self.constant([axis])
            remainders.append((axis, self.op("Slice", data, size, self.constant([INT64_MAX]), axes)))
            data = self.op("Slice", data, self.constant([0]), size, axes)
        index = self._index(rows)
        is_bool = self._facts[rows.data].dtype == ir.DataType.BOOL
        if rows.fill and self._scatter.reduction in ("none", *SELECTING) and not is_bool:
            result = self._fill(data, index, rows, rows.fill)
        else:
            result = self._call(scatter_rows, data, index, rows.updates, axis=rows.axis, **self._options)
        for axis, remainder in reversed(remainders):
            result = self.op("Concat", result, remainder, axis=axis)
        return result

    def _index(self, rows: Rows) -> ir.Value:
        """An int64 vector; one value for all the scatters of a graph that share it."""
        key, indices = (self.node.graph, rows.index, rows.count), self._shared.indices
        if key not in indices:
            indices[key] = self._vector(rows.index)
            if rows.count is not None:
                indices[key] = self.op("Expand", indices[key], self._size(rows.updates, rows.axis))
        return indices[key]

    def _vector(self, value: ir.Value) -> ir.Value:
        fact = self._facts[value]
        value = value if fact.dtype == ir.DataType.INT64 else self.cast(value, ir.DataType.INT64)
        return value if fact.rank == 1 else self.op("Reshape", value, self.constant([-1]))

    def _fill(self, data: ir.Value, index: ir.Value, rows: Rows, fill: ir.Node) -> ir.Value:
        """Every update is one number, as in torch's `include_self=False`: it only matters which rows are named."""
        reduction = self._scatter.reduction
        if fill.op_type == "Expand":
            number = fill.inputs[0]
        else:
            number = self.op("ConstantOfShape", self.constant([1]), **fill.attributes)
        zero, one = (self.constant(n, ir.DataType.INT32) for n in (0, 1))
        unnamed, ones = (
            self.op("Expand", zero, self._size(data, rows.axis)),
            self.op("Expand", one, self.op("Shape", index)),
        )
        named = self._call(scatter_rows, unnamed, index, ones, axis=0, reduction="none")
        column = self.constant([-1 if i == rows.axis else 1 for i in range(rows.rank)])
        mask = self.op("Reshape", self.op("Equal", named, one), column)
        new = number if reduction == "none" else self.op(COMBINERS[reduction], data, number)
        return self._call(choose, mask, new, data, number if reduction == "none" else new)

    def _size(self, value: ir.Value, axis: int) -> ir.Value:
        if (shape := self._facts[value].shape) and isinstance(size := shape[axis], int):
            return self.constant([size])
        return self.op("Gather", self.op("Shape", value), self.constant([axis]))
