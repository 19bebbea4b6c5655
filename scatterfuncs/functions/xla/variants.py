"""`xla_scatter` and `dynamic_update_slice`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxscript import opset18 as op

from scatterfuncs.functions.guards import as_index, require, same_shape
from scatterfuncs.functions.options import one_of
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.shapes import numbering, strides_of
from scatterfuncs.functions.xla.axes import UNIT, Axes
from scatterfuncs.functions.xla.checks import (
    check_counts,
    check_scatter,
    check_slice,
    listed,
    parse_dims,
    parse_reduction,
)
from scatterfuncs.functions.xla.dims import ScatterDims
from scatterfuncs.functions.xla.layout import measure_scatter, update_rows, window_corners
from scatterfuncs.functions.xla.ordered import scatter_in_order
from scatterfuncs.functions.xla.windows import fold_filled, window_rows
from scatterfuncs.graph.linking import AnyFunction
from scatterfuncs.scripting import Tensor, Variant, variant
from scatterfuncs.scripting.function import ScriptFunction
from scatterfuncs.scripting.template import Layout
from scatterfuncs.scripting.variant import Rules


class _GeneralScatter(Variant):
    """A variant whose operands, updates and combiner must agree in number."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        paired = ("operand", "updates")
        options = {"dims": parse_dims, "reduction": parse_reduction, "mode": one_of("drop", "clip")}
        rules = Rules(options, same_type=paired, integers=("indices",), sequences=paired, check=check_scatter)
        super().__init__(definition, rules)

    def function(self, **options: Any) -> ScriptFunction:
        """The ONNX function for these options: its inputs are the operands, the indices and the updates.

        A combiner tells the number of operands. With another reduction, ask for several as `operand=2`.
        """
        reduction = parse_reduction("reduction", options.get("reduction", "none"))
        count = 1 if isinstance(reduction, str) else len(reduction.function_ir.outputs)
        operand = options.get("operand", options.get("updates", True if count == 1 else count))
        return super().function(**{"operand": operand, "updates": operand, **options})

    def _script(self, layout: dict[str, Layout], options: dict[str, Any]) -> ScriptFunction:
        check_counts(layout["operand"], layout["updates"], options["reduction"])
        return super()._script(layout, options)


@_GeneralScatter
def xla_scatter(
    operand: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    dims: ScatterDims,
    reduction: str | AnyFunction = "none",
    mode: str = "drop",
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """XLA's scatter: each index vector places a window of `updates` in `operand`.

    Args:
        operand: A tensor, or a tuple of tensors of one shape, each with its own element type. The result has the
            same form.
        indices: The windows' starts, of any integer type. A negative one is out of range.
        updates: The windows; a tensor for each operand, of its element type.
        dims: A `ScatterDims`, which says which dimension plays which part.
        reduction: none (the last update wins), add, mul, max, min or mean (which counts the old value too), for
            each operand. Or an elementwise function `f(*old, *updates)`, from `script` or `onnxscript.script`,
            that gives the new values. That is applied window by window, in the row-major order of the indices.
        mode: For a window that is not wholly inside: drop leaves all of it out, and clip moves it to the nearest
            place inside.
        unique_indices: A promise that no two windows share an element. It is ignored where distinct starts could
            still meet: with clip, or if an index applies to a window dimension.
        sorted_indices: A promise that the index vectors are sorted. It saves a sort, and the result is right even
            if it is false.

    Example:
        >>> dims = sf.ScatterDims((1,), (), (0,), 1)
        >>> windows = [[1, 2], [3, 4], [5, 6]]  # two overlap, and the third does not fit
        >>> sf.xla_scatter([0, 0, 0, 0], [0, 1, 3], windows, dims=dims, reduction="add").tolist()
        [1, 5, 4, 0]
    """
    axes = Axes(dims)
    operands, news = listed([operand]), listed([updates])
    shape, given = op.Shape(operands[0]), op.Shape(news[0])
    sizes, window, counts, fits = measure_scatter(shape, op.Shape(indices), given, dims=dims)
    spans = [source != UNIT for source in axes.window_sources]
    sizes, window, width = fold_filled(sizes, window, (sizes == window) & spans)
    corners = window_corners(indices, sizes, window, counts, dims=dims, mode=mode)
    corners = require(corners, fits, that="operand indices and updates have shapes that fit dims")
    for other, new in zip(operands[1:], news[1:], strict=True):
        fits = op.Concat(same_shape(op.Shape(other), shape), same_shape(op.Shape(new), given), axis=0)
        corners = require(corners, fits, that="operands have one shape and updates have one shape")
    index = window_rows(corners, sizes, window, along=tuple(d for d, span in enumerate(spans) if span))
    data_shape, rows_shape = [
        op.Concat(count, width, axis=0) for count in (op.ReduceProd(sizes), op.Shape(index))
    ]

    if axes.transposes:
        operands = [op.Transpose(x, perm=axes.order) for x in operands]
    data = [op.Reshape(x, data_shape, allowzero=1) for x in operands]
    rows = [update_rows(x, rows_shape, dims=dims) for x in news]
    # Distinct starts may still be clipped to one, or lie closer than a window is long.
    unique = unique_indices and mode == "drop" and not axes.may_overlap
    if isinstance(reduction, str):
        options = {"reduction": reduction, "unique_indices": unique, "sorted_indices": sorted_indices}
        merged = [
            scatter_rows(x, index, new, axis=0, drop=True, **options)
            for x, new in zip(data, rows, strict=True)
        ]
    else:
        merged = scatter_in_order(data, index, rows, combiner=reduction, unique_indices=unique)
    results = [op.Reshape(x, op.Shape(operands[0]), allowzero=1) for x in listed([merged])]
    return [op.Transpose(x, perm=axes.inverse) for x in results] if axes.transposes else results


@variant(same_type=("operand", "update"), integers=("starts",), check=check_slice)
def dynamic_update_slice(operand: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    """XLA's DynamicUpdateSlice: `operand` with `update` written from `starts`, moved inside if need be.

    Args:
        operand: Any shape.
        update: Of the rank of `operand`, and no larger in any dimension.
        starts: A vector of any integer type, with an entry for each dimension. Each is clamped to
            `[0, operand.shape[d] - update.shape[d]]`, so a negative one means 0.

    Example:
        >>> sf.dynamic_update_slice([0, 0, 0, 0], [1, 2], [3]).tolist()
        [0, 0, 1, 2]
    """
    shape = op.Shape(operand)
    sizes, window = op.Concat([1], shape, axis=0), op.Concat([1], op.Shape(update), axis=0)
    ranks = op.Concat(op.Shape(op.Shape(update)), op.Shape(starts), axis=0)
    corner = require(
        op.Constant(value_ints=[0]),
        same_shape(ranks, op.Expand(op.Shape(shape), [2])),
        that="update and starts fit the rank of operand",
    )
    corner = require(corner, window <= sizes, that="update is no larger than operand")
    sizes, window, width = fold_filled(sizes, window, sizes == window)
    clamped = op.Min(op.Max(op.Concat(corner, as_index(starts), axis=0), 0), sizes - window)
    corner = op.ReduceSum(clamped * strides_of(sizes)) + corner
    rows = op.Reshape(op.Slice(numbering(sizes), window - window, window), [-1, 1]) + corner
    data = op.Reshape(operand, op.Concat(op.ReduceProd(sizes), width, axis=0), allowzero=1)
    updates = op.Reshape(update, op.Concat(op.ReduceProd(window), width, axis=0), allowzero=1)
    return op.Reshape(op.ScatterND(data, rows, updates), shape, allowzero=1)
