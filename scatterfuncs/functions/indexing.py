"""NumPy's subscripts, for tensors of any rank.

The option `key` has a letter for each entry of a subscript, and exactly one ellipsis:

    i  an integer tensor or a mask, the next of `indices`     a  `:`
    s  a slice with step 1, the next two of `bounds`          n  `None`
    r  a slice with a step, the next three of `bounds`        e  `...`
    p  one position, the next of `bounds`

Bounds are int64 vectors of one element. The tensor is first reshaped so that each entry has one dimension. The
ellipsis keeps its own, and the entries after it count from the end, unless a transpose needs a known rank.
"""

from __future__ import annotations

from onnxscript import BOOL, opset18 as op

from scatterfuncs.functions.guards import require, require_fit
from scatterfuncs.functions.onnx import row_numbers
from scatterfuncs.functions.operators import is_bool, same_type
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.shapes import count_to, element_count, numbering, size_along
from scatterfuncs.functions.steps import gather_at
from scatterfuncs.functions.torch.put import read_index, stack_indices
from scatterfuncs.scripting import Tensor, template, template_of_sequences

_BOUNDS = {"s": 2, "r": 3, "p": 1}
_REDUCTIONS = {"set": "none", "add": "add", "subtract": "add", "multiply": "mul", "max": "max", "min": "min"}


def are_adjacent(key: str) -> bool:
    """Whether the indices stand side by side. Their dimensions then stay in place; otherwise they go first."""
    return "i" * key.count("i") in key


def _axes(key: str) -> list[int]:
    """The dimension of each entry, after the reshape."""
    last = key.index("e") if are_adjacent(key) else len(key)
    return [place if place <= last else place - len(key) for place in range(len(key))]


def _places(key: str, letters: str) -> list[int]:
    return [place for place, letter in enumerate(key) if letter in letters]


def _slices(key: str) -> list[tuple[str, int, slice]]:
    """For each entry that has bounds: its letter, its dimension, and where its bounds are."""
    ends = [sum(_BOUNDS.get(letter, 0) for letter in key[:place]) for place in range(len(key) + 1)]
    return [(key[p], _axes(key)[p], slice(ends[p], ends[p + 1])) for p in _places(key, "srp")]


def _indices_first(key: str) -> list[int]:
    return _places(key, "i") + _places(key, "asrne")


@template
def index_span(index: Tensor) -> Tensor:
    """How many dimensions an integer tensor or a mask covers, as a vector of one element."""
    return op.Where(is_bool(index), op.Shape(op.Shape(index)), [1])


@template_of_sequences("indices")
def split_entries(x: Tensor, indices: Tensor = None, *, key: str) -> Tensor:
    """`x` with a dimension for each entry, and then for each entry the sizes of the dimensions that it covers."""
    shape = op.Shape(x)
    spans = {place: index_span(index) for place, index in zip(_places(key, "i"), indices or (), strict=True)}
    rest = op.Shape(shape) - len(_places(key, "asrp"))
    for span in spans.values():
        rest = rest - span
    spans = {
        **spans,
        key.index("e"): require(rest, rest >= 0, that="a subscript has no more entries than dimensions"),
    }
    start, covered, sizes = rest * 0, [], []
    for place, letter in enumerate(key):
        end = start + spans.get(place, int(letter != "n"))
        own, start = op.Slice(shape, start, end), end
        covered, sizes = (
            [*covered, own],
            [*sizes, own if letter == "e" and are_adjacent(key) else element_count(own)],
        )
    return op.Reshape(x, op.Concat(*sizes, axis=0), allowzero=1), *covered


@template_of_sequences("bounds")
def slice_bounds(x: Tensor, bounds: Tensor, *, letter: str, axis: int) -> Tensor:
    """The start, the end and the step with which Slice does what an entry means."""
    if letter == "s":
        return bounds[0], bounds[1], [1]
    size = size_along(x, axis=axis)
    if letter == "p":
        start = gather_at(count_to(size), bounds[0], axis=0, broadcast=False)  # which checks and wraps it
        return start, start + 1, [1]
    # Going backwards from before the beginning, Slice would give the first element.
    start, end, step = bounds
    return start, op.Where((step < 0) & (start + size < 0), 0, end), step


@template
def write_run(x: Tensor, values: Tensor, start: Tensor, *, axis: int) -> Tensor:
    """`x` with `values` in place of a Slice of their shape, whose step is 1."""
    head = op.Slice(x, [0], start, [axis])
    end = size_along(head, axis=axis) + size_along(values, axis=axis)
    joined = op.Concat(head, values, op.Slice(x, end, size_along(x, axis=axis), [axis]), axis=axis)
    return op.Reshape(joined, op.Shape(x), allowzero=1)


@template
def write_steps(x: Tensor, values: Tensor, start: Tensor, end: Tensor, step: Tensor, *, axis: int) -> Tensor:
    """`x` with `values` in place of a Slice of their shape, whose step may be negative."""
    size = size_along(x, axis=axis)
    positions = count_to(size)
    first = op.ReduceSum(op.Slice(op.Slice(positions, start, end, [0], step), [0], [1]))
    turns = (positions - first) / step
    chosen = (first + turns * step == positions) & (turns >= 0) & (turns < size_along(values, axis=axis))
    picked = op.Gather(op.Concat(x, values, axis=axis), op.Where(chosen, turns + size, positions), axis=axis)
    return op.Reshape(picked, op.Shape(x), allowzero=1)


@template
def split_shape(x: Tensor, *, axis: int, count: int) -> Tensor:
    """The sizes before, within and after `count` dimensions that start at `axis`."""
    if axis + count == 0:
        return op.Shape(x, end=axis), op.Shape(x, start=axis), op.Shape(x, end=0)
    return op.Shape(x, end=axis), op.Shape(x, start=axis, end=axis + count), op.Shape(x, start=axis + count)


@template_of_sequences("parts")
def gather_block(x: Tensor, parts: Tensor, *, axis: int) -> Tensor:
    """The elements that int64 `parts`, which broadcast, name in as many dimensions from `axis` on."""
    if len(parts) == 1:
        return op.Gather(x, parts[0], axis=axis)
    if axis == 0:
        return op.GatherND(x, stack_indices(parts))
    before, sizes, after = split_shape(x, axis=axis, count=len(parts))
    rows = op.Reshape(x, op.Concat(before, element_count(sizes), after, axis=0), allowzero=1)
    positions = op.GatherND(numbering(sizes), stack_indices(parts))
    return op.Gather(rows, positions, axis=axis if axis > 0 else axis + len(parts) - 1)


@template_of_sequences("indices", "bounds")
def numpy_read(x: Tensor, indices: Tensor = None, bounds: Tensor = None, *, key: str) -> Tensor:
    """`x[key]`, where `key` has no `p`."""
    entries = split_entries(x, indices, key=key)
    view, covered, places = entries[0], entries[1:], _places(key, "i")
    for letter, axis, own in _slices(key):
        start, end, step = slice_bounds(view, bounds[own], letter=letter, axis=axis)
        view = op.Slice(view, start, end, [axis], step)
    if not places:
        return view
    parts = [read_index(index, covered[place])[0] for index, place in zip(indices, places, strict=True)]
    if are_adjacent(key):
        return gather_block(view, parts, axis=_axes(key)[places[0]])
    result = gather_block(op.Transpose(view, perm=_indices_first(key)), parts, axis=0)
    others = [covered[p] if key[p] == "e" else size_along(view, axis=p) for p in _places(key, "asrne")]
    return op.Reshape(result, op.Concat(op.Shape(result, end=-len(others)), *others, axis=0), allowzero=1)


@template
def combine(old: Tensor, values: Tensor, *, operation: str) -> Tensor:
    """What an element becomes under one update."""
    if operation == "set":
        return values
    return {"add": op.Add, "subtract": op.Sub, "multiply": op.Mul, "max": op.Max, "min": op.Min}[operation](
        old, values
    )


@template
def broadcast_to(values: Tensor, shape: Tensor, folded: Tensor) -> Tensor:
    """`values` repeated to fill `shape`, then reshaped to `folded`, which fails if they were larger."""
    return op.Reshape(op.Expand(values, shape), folded, allowzero=1)


@template_of_sequences("parts")
def scatter_block(
    x: Tensor, values: Tensor, parts: Tensor, tail: Tensor = None, *, axis: int, operation: str, once: bool
) -> Tensor:
    """`x` updated where `gather_block` reads. `tail` is the shape that `values` see after the indexed dimensions."""
    before, sizes, after = split_shape(x, axis=axis, count=len(parts))
    along = axis if axis >= 0 else axis + len(parts) - 1
    rows = op.Reshape(x, op.Concat(before, element_count(sizes), after, axis=0), allowzero=1)
    tuples = stack_indices(parts)
    index = row_numbers(tuples, sizes)
    selected = op.Concat(before, op.Shape(tuples, end=-1), after if tail is None else tail, axis=0)
    updates = broadcast_to(values, selected, op.Concat(before, op.Shape(index), after, axis=0))
    if once:
        updates = combine(op.Gather(rows, index, axis=along), updates, operation=operation)
    elif operation == "subtract":
        updates = 0 - updates
    result = scatter_rows(
        rows, index, updates, axis=along, reduction="none" if once else _REDUCTIONS[operation]
    )
    return op.Reshape(result, op.Shape(x), allowzero=1)


@template
def fill_block(
    x: Tensor, values: Tensor, mask: Tensor, covered: Tensor, *, axis: int, operation: str
) -> Tensor:
    """`x` updated along `axis` where `mask`, of the shape `covered`, holds. Each such place gets the same values."""
    _, size, after = split_shape(x, axis=axis, count=1)
    size = require_fit(size, mask, covered)
    column = op.Reshape(
        op.Cast(mask, to=BOOL.dtype), op.Concat(size, op.Expand(1, op.Shape(after)), axis=0), allowzero=1
    )
    updates = combine(x, broadcast_to(values, after, after), operation=operation)
    return op.Where(column, updates, x)


@template_of_sequences("indices", "covered")
def update_view(
    x: Tensor, values: Tensor, indices: Tensor, covered: Tensor, *, key: str, operation: str, once: bool
) -> Tensor:
    """`x`, which is already sliced, updated at `indices`. `covered` is as `split_entries` gives it."""
    places, order = _places(key, "i"), _indices_first(key)
    options = {"operation": operation, "once": once}
    parts = [read_index(index, covered[place])[0] for index, place in zip(indices, places, strict=True)]
    if not are_adjacent(key):
        others = [covered[p] if key[p] == "e" else size_along(x, axis=p) for p in _places(key, "asrne")]
        moved = scatter_block(
            op.Transpose(x, perm=order), values, parts, op.Concat(*others, axis=0), axis=0, **options
        )
        return op.Transpose(moved, perm=[order.index(place) for place in range(len(key))])
    axis = _axes(key)[places[0]]
    if len(places) > 1:
        return scatter_block(x, values, parts, axis=axis, **options)
    # Values that do not vary along a mask need no NonZero, whose size a back end cannot plan for.
    if is_bool(indices[0]) & (op.Size(op.Shape(values)) <= op.Size(split_shape(x, axis=axis, count=1)[2])):
        result = fill_block(x, values, indices[0], covered[places[0]], axis=axis, operation=operation)
    else:
        result = scatter_block(x, values, parts, axis=axis, **options)
    return result


@template_of_sequences("indices", "bounds")
def numpy_write(
    x: Tensor,
    values: Tensor,
    indices: Tensor = None,
    bounds: Tensor = None,
    *,
    key: str,
    operation: str = "set",
    once: bool = False,
) -> Tensor:
    """`x.at[key].<operation>(values)`. With `once`, an index that repeats counts once, as in `x[key] += values`.

    `key` has a `p` only if its indices are adjacent.
    """
    entries = split_entries(x, indices, key=key)
    view, covered, outer = entries[0], entries[1:], []
    for letter, axis, own in _slices(key):
        start, end, step = slice_bounds(view, bounds[own], letter=letter, axis=axis)
        outer = [(view, start, end, step, letter, axis), *outer]
        view = op.Slice(view, start, end, [axis], step)
    dropped = [_axes(key)[place] for place in _places(key, "p")]
    old = op.Squeeze(view, dropped) if dropped else view
    if indices is None:
        new = combine(old, broadcast_to(values, op.Shape(old), op.Shape(old)), operation=operation)
    else:
        kept = [covered[place] for place in _places(key, "iasrne")]
        new = update_view(
            old, values, indices, kept, key=key.replace("p", ""), operation=operation, once=once
        )
    new = op.Reshape(new, op.Shape(view), allowzero=1)
    for whole, start, end, step, letter, axis in outer:
        new = (
            write_steps(whole, new, start, end, step, axis=axis)
            if letter == "r"
            else write_run(whole, new, start, axis=axis)
        )
    return op.Reshape(op.CastLike(new, same_type(x, values)), op.Shape(x), allowzero=1)
