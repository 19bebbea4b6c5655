"""Scatter rows with a caller's combiner, which need be neither associative nor commutative.

Round `r` combines every row that is named more than `r` times with its update number `r`. The combiner sees
real pairs only. `data`, `rows` and `updates` are tuples with one matrix for each operand.
"""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.sorting import sort_order
from scatterfuncs.functions.xla.checks import listed
from scatterfuncs.graph.linking import AnyFunction
from scatterfuncs.scripting import Tensor, template
from scatterfuncs.scripting.template import template_of_sequences


def _defaults(function: AnyFunction) -> dict[str, object]:
    """To be passed in a call, since ONNX's reference evaluator does not fill them in."""
    return {name: attribute.value for name, attribute in function.function_ir.attributes.items()}


@template
def positions_where(conditions: Tensor) -> Tensor:
    """The positions at which the vector `conditions` is true."""
    return op.Squeeze(op.NonZero(conditions), [0])


@template
def write_rows(data: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """`data` with `rows` at `index`, which must not repeat."""
    return op.ScatterND(data, op.Unsqueeze(index, [1]), rows)


@template_of_sequences("rows", "updates")
def combine_round(
    rows: Tensor, places: Tensor, updates: Tensor, sources: Tensor, *, combiner: AnyFunction
) -> Tensor:
    """`rows`, with those at `places`, which must not repeat, combined with the updates at `sources`."""
    old, new = [op.Gather(x, places) for x in rows], [op.Gather(x, sources) for x in updates]
    merged = combiner(*old, *new, **_defaults(combiner))
    return [write_rows(x, places, part) for x, part in zip(rows, listed([merged]), strict=True)]


@template_of_sequences("data", "updates")
def combine_runs(
    data: Tensor,
    keys: Tensor,
    updates: Tensor,
    order: Tensor,
    starts: Tensor,
    ends: Tensor,
    *,
    combiner: AnyFunction,
) -> Tensor:
    """`data`, with the row at each key combined with `updates[order[start:end]]`, one after another."""
    # A write copies its whole target. So rounds work on a table of unfinished rows, which is put back and
    # drawn anew when half of it has finished.
    while op.Size(keys) > 0:
        rows = [op.Gather(x, keys) for x in data]
        places = positions_where(starts < ends)
        while op.Size(places) * 2 > op.Size(keys):
            sources = op.Gather(order, op.Gather(starts, places))
            merged = combine_round(rows, places, updates, sources, combiner=combiner)
            rows = listed([merged])
            starts = starts + 1
            places = positions_where(starts < ends)
        data = [write_rows(x, keys, new) for x, new in zip(data, rows, strict=True)]
        keys, starts, ends = op.Gather(keys, places), op.Gather(starts, places), op.Gather(ends, places)
    return data


@template_of_sequences("data", "updates")
def scatter_in_order(
    data: Tensor, index: Tensor, updates: Tensor, *, combiner: AnyFunction, unique_indices: bool
) -> Tensor:
    """`scatter_rows` with `drop`, for a combiner."""
    kept = positions_where((index >= 0) & (index < op.Shape(data[0], end=1)))
    index = op.Gather(index, kept)
    if unique_indices:
        return combine_round(data, index, updates, kept, combiner=combiner)
    if op.Size(kept) > 0:
        order = sort_order(index, axis=0)
        ids = op.GatherElements(index, order)
        # No id is -1, so a run starts at the first of them, and a last boundary follows the last.
        edges = positions_where(op.Concat([-1], ids, axis=0) != op.Concat(ids, [-1], axis=0))
        starts, ends = op.Slice(edges, [0], [-1]), op.Slice(edges, [1], op.Shape(edges))
        merged = combine_runs(
            data, op.Gather(ids, starts), updates, op.Gather(kept, order), starts, ends, combiner=combiner
        )
        data = listed([merged])
    return data
