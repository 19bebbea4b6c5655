import numpy as np

from tests.twins.builder import BOOL, branch, op, twin
from tests.twins.guards import require, require_fit
from tests.twins.onnx_family import row_numbers
from tests.twins.operators import is_bool, like, same_type
from tests.twins.primitives import scatter_rows
from tests.twins.samples import INDEX, cases, ints, values
from tests.twins.shapes import concat, count_to, element_count, numbering, size_along
from tests.twins.steps import gather_at
from tests.twins.torch_family import read_index, stack_indices

MASK = np.array([True, False, True, True])
OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "max": "Max", "min": "Min"}


def reshape(x, shape):
    return op.Reshape(x, shape, allowzero=1)


def apart(key):
    return key.strip("asrpne").strip("i") != ""


def axis_of(key, place):
    return place if apart(key) or "e" not in key[:place] else place - len(key)


def where(key, wanted):
    """The places of the indices, or of all other entries."""
    return [place for place, letter in enumerate(key) if (letter == "i") == wanted]


def other_sizes(x, covered, key):
    return [covered[place] if key[place] == "e" else size_along(x, axis=place) for place in where(key, False)]


def positions_of(indices, covered, key):
    return tuple(read_index(index, covered[p])[0] for index, p in zip(indices, where(key, True), strict=True))


def slices_of(x, bounds, key):
    """The sliced tensor, and for each Slice its input, its bounds, its letter and its axis."""
    steps, bounds = [], list(bounds or ())
    for place, letter in enumerate(key):
        if letter in "psr":
            own, axis = tuple(bounds.pop(0) for _ in range("psr".index(letter) + 1)), axis_of(key, place)
            start, end, step = slice_bounds(x, own, letter=letter, axis=axis)
            steps.append((x, start, end, step, letter, axis))
            x = op.Slice(x, start, end, [axis], step)
    return x, steps


@twin(lambda dtype: (values(dtype, 2, 3),), types=("bool", "int32"))
def index_span(index):
    return op.Where(is_bool(index), op.Shape(op.Shape(index)), [1])


@twin(lambda dtype: (values(dtype, 4, 2, 3), MASK), *cases(indices=[1, 2, False], key=["ine", "iei", "ea"]))
def split_entries(x, indices=None, *, key):
    shape, spans = op.Shape(x), [index_span(index) for index in indices or ()]
    rest = op.Shape(shape) - sum(map(key.count, "asrp"))
    for span in spans:
        rest = rest - span
    checked = require(rest, rest >= 0, that="the subscript fits")
    start, covered, sizes = rest * 0, [], []
    for letter in key:
        end = start + (spans.pop(0) if letter == "i" else {"e": checked, "n": 0}.get(letter, 1))
        covered.append(op.Slice(shape, start, end))
        sizes.append(covered[-1] if letter == "e" and not apart(key) else element_count(covered[-1]))
        start = end
    return reshape(x, concat(*sizes)), *covered


@twin(
    lambda dtype: (values(dtype, 4), ints(-9), ints(-20), ints(-1)),
    *cases(bounds=[3, 2, 1], letter=["r", "s", "p"], axis=[0, -1]),
)
def slice_bounds(x, bounds, *, letter, axis):
    if letter == "s":
        return *bounds, [1]
    size = size_along(x, axis=axis)
    if letter == "p":
        start = gather_at(count_to(size), bounds[0], axis=0, broadcast=False)
        return start, start + 1, [1]
    start, end, step = bounds
    first = start + size
    return start, op.Where((step < like(0, step)) & (first < 0), like(0, end), end), step


@twin(lambda dtype: (values(dtype, 4), values(dtype, 2), ints(1)), {"axis": 0})
def write_run(x, values, start, *, axis):
    head = op.Slice(x, [0], start, [axis])
    end = size_along(head, axis=axis) + size_along(values, axis=axis)
    tail = op.Slice(x, end, size_along(x, axis=axis), [axis])
    return reshape(op.Concat(head, values, tail, axis=axis), op.Shape(x))


@twin(lambda dtype: (values(dtype, 4), values(dtype, 2), ints(3), ints(0), ints(-2)), {"axis": 0})
def write_steps(x, values, start, end, step, *, axis):
    size = size_along(x, axis=axis)
    positions = count_to(size)
    first = op.ReduceSum(op.Slice(op.Slice(positions, start, end, [0], step), [0], [1]))
    turns = (positions - first) / step
    chosen = (first + turns * step == positions) & (turns >= 0) & (turns < size_along(values, axis=axis))
    picks = op.Where(chosen, turns + size, positions)
    return reshape(op.Gather(op.Concat(x, values, axis=axis), picks, axis=axis), op.Shape(x))


@twin(lambda dtype: (values(dtype, 4, 2, 3),), *cases(axis=[1, -2], count=[1, 2]))
def split_shape(x, *, axis, count):
    end = axis + count or None
    return (
        op.Shape(x, end=axis),
        op.Shape(x, start=axis, end=end),
        op.Shape(x, start=end, end=None if end else 0),
    )


@twin(lambda dtype: (values(dtype, 2, 4, 4), INDEX, INDEX), *cases(parts=[2, 2, 2, 1], axis=[1, 0, -2, 1]))
def gather_block(x, parts, *, axis):
    if len(parts) == 1:
        return op.Gather(x, *parts, axis=axis)
    if axis == 0:
        return op.GatherND(x, stack_indices(parts))
    before, sizes, after = split_shape(x, axis=axis, count=len(parts))
    rows = reshape(x, concat(before, element_count(sizes), after))
    positions = op.GatherND(numbering(sizes), stack_indices(parts))
    return op.Gather(rows, positions, axis=axis + (len(parts) - 1) * (axis < 0))


@twin(
    lambda dtype: (values(dtype, 4, 3, 4), INDEX, INDEX, ints(1), ints(3)),
    *cases(indices=[2, 1, False], bounds=[2, False, 3], key=["isie", "ei", "re"]),
)
def numpy_read(x, indices=None, bounds=None, *, key):
    view, *covered = split_entries(x, indices, key=key)
    view, _ = slices_of(view, bounds, key)
    if indices is None:
        return view
    parts = positions_of(indices, covered, key)
    if not apart(key):
        return gather_block(view, parts, axis=axis_of(key, key.index("i")))
    result = gather_block(op.Transpose(view, perm=where(key, True) + where(key, False)), parts, axis=0)
    others = other_sizes(view, covered, key)
    return reshape(result, concat(op.Shape(result, end=-len(others)), *others))


@twin(lambda dtype: (values(dtype, 2, 3), values(dtype, 3)), *cases(operation=[*OPERATORS, "set"]))
def combine(old, values, *, operation):
    return values if operation == "set" else getattr(op, OPERATORS[operation])(old, values)


@twin(lambda dtype: (values(dtype, 3), ints(2, 3), ints(6)))
def broadcast_to(values, shape, folded):
    return reshape(op.Expand(values, shape), folded)


@twin(
    lambda dtype: (values(dtype, 4, 2), values(dtype, 5, 1), INDEX),
    *cases(
        parts=[1, 2, 2],
        tail=[False, True],
        axis=[0, 0, -2],
        operation=["subtract", "multiply", "set"],
        once=[False, True],
    ),
)
def scatter_block(x, values, parts, tail=None, *, axis, operation, once):
    before, sizes, after = split_shape(x, axis=axis, count=len(parts))
    along = axis + (len(parts) - 1) * (axis < 0)
    rows, tuples = reshape(x, concat(before, element_count(sizes), after)), stack_indices(parts)
    index = row_numbers(tuples, sizes)
    selected = concat(before, op.Shape(tuples, end=-1), after if tail is None else tail)
    updates = broadcast_to(values, selected, concat(before, op.Shape(index), after))
    if once:
        updates, operation = combine(op.Gather(rows, index, axis=along), updates, operation=operation), "set"
    elif operation == "subtract":
        updates, operation = like(0, updates) - updates, "add"
    reduction = {"set": "none", "multiply": "mul"}.get(operation, operation)
    return reshape(scatter_rows(rows, index, updates, axis=along, reduction=reduction), op.Shape(x))


@twin(lambda dtype: (values(dtype, 4, 2), values(dtype, 2), MASK, ints(4)), {"axis": 0, "operation": "add"})
def fill_block(x, values, mask, covered, *, axis, operation):
    _, size, after = split_shape(x, axis=axis, count=1)
    size = require_fit(size, mask, covered)
    column = reshape(op.Cast(mask, to=BOOL), concat(size, op.Expand(1, op.Shape(after))))
    return op.Where(column, combine(x, broadcast_to(values, after, after), operation=operation), x)


@twin(
    lambda dtype: (values(dtype, 4, 2), values(dtype, 2), MASK, ints(4), ints(2)),
    *cases(indices=[1, 2, 2], covered=[2, 3, 3], key=["ie", "iei", "eii"], operation=["add"], once=[False]),
)
def update_view(x, values, indices, covered, *, key, operation, once):
    options = {"operation": operation, "once": once}
    parts = positions_of(indices, covered, key)
    if apart(key):
        order, tail = where(key, True) + where(key, False), concat(*other_sizes(x, covered, key))
        moved = scatter_block(op.Transpose(x, perm=order), values, parts, tail, axis=0, **options)
        return op.Transpose(moved, perm=np.argsort(order).tolist())
    axis = axis_of(key, key.index("i"))
    if len(indices) > 1:
        return scatter_block(x, values, parts, axis=axis, **options)
    is_constant = op.Size(op.Shape(values)) <= op.Size(split_shape(x, axis=axis, count=1)[2])
    return branch(
        is_bool(indices[0]) & is_constant,
        lambda: fill_block(x, values, indices[0], covered[key.index("i")], axis=axis, operation=operation),
        lambda: scatter_block(x, values, parts, axis=axis, **options),
    )


@twin(
    lambda dtype: (values(dtype, 2, 4), values(dtype, 5), INDEX, ints(1)),
    *cases(
        indices=[1, False], bounds=[1, 5], key=["pie", "ser"], operation=["add", "set"], once=[True, False]
    ),
)
def numpy_write(x, values, indices=None, bounds=None, *, key, operation, once):
    view, *covered = split_entries(x, indices, key=key)
    view, steps = slices_of(view, bounds, key)
    dropped = [axis for *_, letter, axis in steps if letter == "p"]
    old = op.Squeeze(view, dropped) if dropped else view
    if indices is None:
        new = combine(old, broadcast_to(values, op.Shape(old), op.Shape(old)), operation=operation)
    else:
        kept = tuple(sizes for sizes, letter in zip(covered, key, strict=True) if letter != "p")
        new = update_view(
            old, values, indices, kept, key=key.replace("p", ""), operation=operation, once=once
        )
    new = reshape(new, op.Shape(view))
    for whole, start, end, step, letter, axis in reversed(steps):
        if letter == "r":
            new = write_steps(whole, new, start, end, step, axis=axis)
        else:
            new = write_run(whole, new, start, axis=axis)
    return reshape(like(new, same_type(x, values)), op.Shape(x))
