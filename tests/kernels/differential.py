"""Seeded calls of the kernels, good and bad, against a serial loop in NumPy.

The tests import this, and also run it as a program under AddressSanitizer: `differential.py LIBRARY`.
"""

import contextlib
import itertools
import sys

import numpy as np
import onnx
import onnxruntime

from scatterfuncs.runtime.session import Session
from tests.kernels.loop_programs import check_loop_program
from tests.support import ELEMENT_TYPES, FLOATS, assert_same, random_values

REDUCTIONS = ["none", "add", "mul", "max", "min", "mean"]
UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "mean": np.add}
POSITION_OUTPUTS = {"segment_position": 1, "number_rows": 1, "sort_order": 1, "group_elements": 3}
Refused = onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument


def call(library, op_type, inputs, threads=3, **attributes):
    """Run one node that has no body, so that only a kernel can. Several outputs come as a list."""
    given = {f"x{i}": array for i, array in enumerate(inputs) if array is not None}
    names = [f"x{i}" if array is not None else "" for i, array in enumerate(inputs)]
    outputs = {f"y{i}": np.int64(0) for i in range(POSITION_OUTPUTS.get(op_type, 0))} or {"y": inputs[0]}
    node = onnx.helper.make_node(op_type, names, list(outputs), domain="scatterfuncs", **attributes)
    ends = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in (given | outputs).items()
    ]
    imports = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("scatterfuncs", 1)]
    graph = onnx.helper.make_graph([node], "g", ends[: len(given)], ends[len(given) :])
    model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)
    # Without an arena, each tensor is an allocation of its own, whose ends the sanitizer guards.
    results = Session(model, threads=threads, arena=False, library=library, bare_names=True).run(given)
    return results if len(results) > 1 else results[0]


def call_on_two_machines(library, rng, op_type, inputs, **attributes):
    """The result on one thread, which must have the bits of that on several with other vector instructions."""
    vectors = rng.permutation(3).tolist()
    one = call(library, op_type, inputs, 1, assume_threads=1, most_vectors=vectors[0], **attributes)
    machine = {"assume_threads": int(rng.choice([0, 3, 16])), "most_vectors": vectors[1]}
    many = call(library, op_type, inputs, int(rng.integers(2, 5)), **machine, **attributes)
    for a, b in zip(one, many, strict=True) if isinstance(one, list) else [(one, many)]:
        with np.errstate(invalid="ignore"):
            assert a[a == a].tobytes() == b[b == b].tobytes()
        assert_same(a, b)
    return one


def identity(dtype, reduction):
    if reduction not in ("max", "min"):
        return int(reduction == "mul")
    ends = (
        (-np.inf, np.inf)
        if dtype in FLOATS
        else (0, 1)
        if dtype.kind == "b"
        else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return ends[reduction == "min"]


def serial(data, index, updates, reduction, include_self, cuts=()):
    """Along axis 0, for an index within range. `ufunc.at` takes the updates one at a time, in order.

    The updates after each of `cuts` are summed on their own, and then added.
    """
    dtype = data.dtype
    exact_mean = reduction == "mean" and dtype not in FLOATS
    wide = object if exact_mean else np.float32 if dtype.itemsize == 2 and dtype in FLOATS else dtype
    result, updates = (
        x.astype(np.uint8 if exact_mean and dtype.kind == "b" else dtype).astype(wide)
        for x in (data, updates)
    )
    if reduction == "none":
        for row, update in zip(index, updates, strict=True):
            result[row] = update
        return result.astype(dtype)
    if not include_self:
        result[index] = identity(dtype, reduction)
    with np.errstate(all="ignore"):
        first, *later = zip(np.split(index, cuts), np.split(updates, cuts), strict=True)
        UFUNCS[reduction].at(result, *first)
        for chunk in later:
            partial = np.full_like(result, -0.0)
            np.add.at(partial, *chunk)
            result += partial
        if reduction == "mean":
            counts = np.maximum(np.bincount(index, minlength=len(data)) + include_self, 1)
            counts = counts.reshape(-1, *[1] * (data.ndim - 1)).astype(wide)
            result = result // counts if exact_mean else result / counts
        return result.astype(dtype)


def assert_reduced(result, data, index, updates, kept, reduction, include_self):
    """The bits are a serial loop's. A large sum of floats may instead be that of 2, 4, 8 or 16 equal chunks."""
    arguments = data, index[kept] % max(len(data), 1), updates[kept], reduction, include_self
    if reduction in ("add", "mean") and data.dtype in FLOATS and updates.nbytes + 8 * updates.size >= 2**19:
        for chunks in (2, 4, 8, 16):
            cuts = np.cumsum([chunk.sum() for chunk in np.array_split(kept, chunks)])[:-1]
            if np.array_equal(result.astype(float), serial(*arguments, cuts).astype(float), equal_nan=True):
                return
    assert_same(result, serial(*arguments))


def draw(rng, dtype, shape):
    """Floats whose sums round, so that only the serial order gives the same bits."""
    if dtype not in FLOATS:
        return random_values(rng, dtype, shape)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-7, 3, shape)
    values[rng.random(shape) < 0.001] = rng.choice([np.nan, np.inf, -np.inf])
    return values.astype(dtype)


def draw_sizes(rng):
    """The sizes before the axis, the rows, the updates and the sizes after. Half are large enough to be divided."""
    before = [(), (), (), (2,), (0,)][rng.integers(5)]
    width = int(rng.choice([1, 2, 3, 4, 8, 16, 32, 64, 66]))
    after = [(width,), (width,), (width,), (), (0,), (3, 5), (2, 32)][rng.integers(7)]
    if rng.random() < 0.5:
        return before, int(rng.integers(0, 9)), int(rng.integers(0, 20)), after
    count = int(rng.integers(100_000, 300_000)) // (int(np.prod(after)) + 2)
    return before, int(rng.choice([1, 2, 700, count, 3 * count])), count, after


def draw_index(rng, count, low, high):
    """Uniform, skewed or sorted. Half have no negative id, and so are read in place."""
    low = max(low, 0) if rng.random() < 0.5 else low
    uniform = rng.integers(low, high, count)
    return [uniform, np.minimum(rng.zipf(1.3, count) - 1 + low, high - 1), np.sort(uniform)][rng.integers(3)]


def check_reduction(library, rng, dtype, reduction):
    before, rows, count, after = draw_sizes(rng)
    axis, is_segment, include_self = len(before), rng.random() < 0.4, bool(rng.integers(2))
    drop = is_segment or rows == 0 or rng.random() < 0.3
    index = (
        draw_index(rng, count, -2, rows + 2)
        if rows == 0 or (drop and rng.random() < 0.5)
        else draw_index(rng, count, -rows, rows)
    )
    data, table = draw(rng, dtype, (*before, rows, *after)), draw(rng, dtype, (*before, count, *after))
    updates, extra = table, []
    if not before and count and rng.random() < 0.5:
        table = table[: count // 2 + 1]
        extra = [draw_index(rng, count, -len(table), len(table))]
        updates = table[extra[0]]
        shapes = [(), (count, *[1] * len(after)), (count, *after[:1], *[1] * len(after[1:]))]
        if rng.random() < 0.6:
            extra.append(draw(rng, dtype, (1, *shapes[rng.integers(3)]))[0, ...])
            with np.errstate(all="ignore"):
                updates = updates * extra[1]
    options = {
        "axis": axis - data.ndim * int(rng.integers(2)),
        "reduce": reduction,
        "sorted_indices": int(rng.random() < 0.2),  # a false promise must do no harm
    }
    if is_segment:
        empty = str(rng.choice(["zero", "identity"]))
        result = call_on_two_machines(
            library, rng, "segment_rows", [table, index, np.array([rows]), *extra], empty=empty, **options
        )
        fill = 0 if empty == "zero" and reduction in ("max", "min") else identity(dtype, reduction)
        data, include_self = np.full(data.shape, fill, dtype), False
    else:
        options |= {"include_self": int(include_self), "drop": int(drop)}
        result = call_on_two_machines(library, rng, "scatter_rows", [data, index, table, *extra], **options)
    kept = (index >= 0) & (index < rows) if drop else np.ones(count, bool)
    result, data, updates = (np.moveaxis(x, axis, 0) for x in (result, data, updates))
    assert_reduced(result, data, index, updates, kept, reduction, include_self)


def check_elements(library, rng, dtype, reduction):
    """The index may be shorter than the data in any dimension. Sums are exact here, in any order."""
    shape = rng.integers(1, 6, rng.integers(1, 5))
    axis, include_self = int(rng.integers(len(shape))), bool(rng.integers(2))
    sizes = shape - (rng.random(len(shape)) < 0.25)
    sizes[axis] = 1
    sizes[axis] = rng.integers(0, 9) if rng.random() < 0.6 else 70_000 // max(sizes.prod(), 1)
    data, updates = random_values(rng, dtype, shape), random_values(rng, dtype, sizes)
    index = draw_index(rng, sizes.prod(), -shape[axis], shape[axis]).reshape(sizes)
    options = {"axis": axis, "reduce": reduction, "include_self": int(include_self)}
    result = call_on_two_machines(library, rng, "merge_at", [data, index, updates], **options)
    places = list(np.indices(sizes))
    places[axis] = index % shape[axis]
    flat = np.ravel_multi_index(places, shape).ravel()
    assert_same(result, serial(data.ravel(), flat, updates.ravel(), reduction, include_self).reshape(shape))
    if index.size:
        index.flat[rng.integers(index.size)] = rng.choice([shape[axis], -shape[axis] - 1, 2**62, -(2**63)])
        assert_refused(library, "merge_at", [data, index, updates], **options)


def check_in_place(library, rng, reduction, include_self):
    """onnxruntime gives the kernel one buffer for its data and its result, since their shapes are declared."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18, "scatterfuncs": 1]>
        g (float[900, 64] x, int64[E] i, float[E, 64] u) => (float[900, 64] y) <float[900, 64] result> {{
            data = Neg(x)
            result = scatterfuncs.scatter_rows<reduce = "{reduction}", include_self = {include_self}>(data, i, u)
            y = Neg(result) }}""")
    x, updates = random_values(rng, "float32", (900, 64)), random_values(rng, "float32", (2000, 64))
    index = rng.integers(0, 900, 2000)
    (result,) = Session(model, arena=False, library=library, bare_names=True).run(
        {"x": x, "i": index, "u": updates}
    )
    assert_same(-result, serial(-x, index, updates, reduction, include_self))


def check_tuples(library, rng):
    sizes = rng.integers(1, 50, rng.integers(1, 6))
    tuples = rng.integers(-sizes, sizes, (rng.choice([0, 5, 30_000]), 2, len(sizes)))
    result = call_on_two_machines(library, rng, "number_rows", [tuples, sizes])
    assert_same(result, np.ravel_multi_index(tuples.reshape(-1, len(sizes)).T, sizes, "wrap"))
    assert_refused(library, "number_rows", [tuples, np.append(sizes, 2)])
    if tuples.size:
        tuples[-1, 0, -1] = rng.choice([sizes[-1], -sizes[-1] - 1, 2**63 - 1, -(2**63)])
        assert_refused(library, "number_rows", [tuples, sizes])


def draw_segments(rng):
    """The axis, the number of segments, the ids, the same with a spare last segment, and the values' shape."""
    before, rows, count, after = draw_sizes(rng)
    index = draw_index(rng, count, -1, rows + 1)
    return len(before), rows, index, np.where(index < 0, rows, index), (count, *before, *after)


def check_softmax(library, rng, dtype, log):
    axis, rows, index, ids, shape = draw_segments(rng)
    values = (rng.normal(size=shape) * 3).astype(dtype)
    values[index == 1] = -np.inf
    wide, sums = values.astype(np.float64), np.zeros((rows + 1, *shape[1:]))
    np.add.at(sums, ids, np.exp(wide))
    with np.errstate(all="ignore"):
        expected = wide - np.log(sums)[ids]
    expected[(ids == rows) | (ids == 1)] = -np.inf
    inputs = [np.ascontiguousarray(np.moveaxis(values, 0, axis)), index, np.array([rows])]
    result = call_on_two_machines(library, rng, "softmax_rows", inputs, axis=axis, log=int(log))
    tolerance = {2: 1e-2, 4: 1e-3 if len(index) > 5000 else 1e-4, 8: 1e-12}[dtype.itemsize]
    np.testing.assert_allclose(
        np.moveaxis(result, axis, 0).astype(np.float64),
        expected if log else np.exp(expected),
        rtol=tolerance,
        atol=tolerance * (1 if log else 1e-4),
    )


def check_position(library, rng, dtype, reduction):
    axis, rows, index, ids, shape = draw_segments(rng)
    values = draw_keys(rng, dtype, shape)
    wide = values.astype(np.float64) if dtype in FLOATS else values
    extremes = serial(np.zeros((rows + 1, *shape[1:]), wide.dtype), ids, wide, reduction, False)
    found, expected = np.nonzero((wide == extremes[ids]) | (wide != wide)), np.full(extremes.shape, len(ids))
    np.minimum.at(expected, (ids[found[0]], *found[1:]), found[0])
    inputs = [np.ascontiguousarray(np.moveaxis(values, 0, axis)), index, np.array([rows])]
    result = call_on_two_machines(library, rng, "segment_position", inputs, axis=axis, reduce=reduction)
    assert_same(np.moveaxis(result, axis, 0), expected[:rows])


def draw_keys(rng, dtype, shape):
    """From the type's whole range, or skewed and with many ties. Floats include both zeros and both NaNs."""
    if rng.random() < 0.5:
        keys = draw(rng, dtype, shape)
    else:
        keys = (np.minimum(rng.zipf(1.2, shape), 50_000) - 3).astype(dtype)
    if dtype in FLOATS:
        special = rng.random(shape) < 0.02
        keys[special] = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf], special.sum())
    return keys


def check_sorting(library, rng, dtype):
    shapes = [(0,), (1,), (30,), (900,), (70_000,), (70_000,), (40_000, 2), (3, 0), (5, 40, 300)]
    values = draw_keys(rng, dtype, shapes[rng.integers(len(shapes))])
    axis, wide = int(rng.integers(values.ndim)), values.astype(np.float64) if dtype in FLOATS else values
    order = call_on_two_machines(library, rng, "sort_order", [values], axis=axis)
    assert_same(order, np.argsort(wide, axis, kind="stable"))
    groups = call_on_two_machines(library, rng, "group_elements", [values.ravel()])
    for result, expected in zip(groups, np.unique(wide.ravel(), True, True, True)[1:], strict=True):
        assert_same(result, expected)


def assert_refused(library, op_type, inputs, **attributes):
    with contextlib.suppress(Refused):
        call(library, op_type, inputs, **attributes)
        raise AssertionError(f"{op_type} accepted the shapes {[x.shape for x in inputs]} and {attributes}")


def check_wrong_shapes(library):
    x, ids, size = np.zeros((3, 2), np.float32), np.zeros((3, 2), np.int64), np.array([2])
    for data, index, updates in [(x, ids, x[:2]), (x, ids[0], x[0]), (x[:, :1], ids, x), (x[:0], ids, x)]:
        assert_refused(library, "merge_at", [data.copy(), index, updates], reduce="add")
    assert_refused(library, "merge_at", [x, ids, x], reduce="sum")
    for axis in (0, 1):
        assert_refused(library, "merge_at", [x, ids - 1, x], reduce="add", axis=axis, wrap=0)
    assert_refused(library, "scatter_rows", [x, ids[:, 0] - 1, x], reduce="add", wrap=0)
    assert_refused(library, "segment_position", [x, ids[0], size], reduce="max")
    assert_refused(library, "segment_position", [x, ids[:, 0].copy(), size], reduce="add")
    assert_refused(library, "softmax_rows", [x, ids[0], size, ids[0]])
    assert_refused(library, "softmax_rows", [ids, ids[:, 0].copy(), size])
    assert_refused(library, "sort_order", [x], axis=2)
    assert_refused(library, "group_elements", [x])


def check_refusal(library, rng):
    """One thing is wrong with a call that would otherwise be divided among threads, or not."""
    count, width = [(5, 3), (4000, 64), (9, 0)][rng.integers(3)]
    data, table = np.zeros((50, width), np.float32), np.ones((7, width), np.float32)
    inputs = [
        data,
        rng.integers(0, 50, count),
        table,
        rng.integers(0, 7, count),
        np.ones((count, 1), np.float32),
    ]
    options = {
        "axis": 0,
        "reduce": str(rng.choice(REDUCTIONS)),
        "include_self": int(rng.integers(2)),
        "drop": 0,
    }
    fault = rng.integers(6)
    if fault < 2:
        inputs[(1, 3)[fault]][rng.integers(count)] = rng.choice([50, -51, 2**62, 2**63 - 1, -(2**63)])
    elif fault == 2:
        position = rng.choice([1, 3, 4])
        inputs[position] = inputs[position][:-1]
    elif fault == 3:
        position = rng.integers(5)
        inputs[position] = np.stack([inputs[position]] * 2, -1)
    elif fault == 4:
        options["axis"] = int(rng.choice([2, -3, 1]))
    else:
        inputs = inputs[:3]
    assert_refused(library, "scatter_rows", inputs, **options)


HUGE = [2**31 - 1, 2**31, 2**31 + 1, 2**32, 2**32 + 1, 2**62 - 1, 2**62, 2**62 + 1, 2**63 - 2, 2**63 - 1]


def check_huge_numbers(library, huge):
    """Ids are dropped or refused, never wrapped. A size is refused, unless the result is empty."""
    values, ids = np.arange(12, dtype=np.float32).reshape(3, 4), np.array([1, huge, -huge - 1])
    segments = {"axis": 0, "reduce": "add", "empty": "zero"}
    scatter = {"axis": 0, "reduce": "add", "include_self": 1}
    expected = np.stack([0 * values[0], values[0]])
    assert_same(call(library, "segment_rows", [values, ids, np.array([2])], **segments), expected)
    assert_same(call(library, "scatter_rows", [0 * expected, ids, values], drop=1, **scatter), expected)
    softmax = call(library, "softmax_rows", [values, ids, np.array([2])], axis=0, log=0)
    assert_same(softmax, np.float32([[1] * 4, [0] * 4, [0] * 4]))
    first = call(library, "segment_position", [values, ids, np.array([2])], axis=0, reduce="max")
    assert_same(first, np.array([[3] * 4, [0] * 4]))
    assert_same(call(library, "sort_order", [np.repeat(ids, 20)]), np.r_[40:60, 0:40])
    nothing = call(library, "softmax_rows", [values[:, :0], ids, np.array([huge])], axis=0, log=0)
    assert nothing.shape == (3, 0)
    # At this width a size near 2**31 is too large as well, and one of 2**62 wraps to 0.
    wide = np.zeros((3, 2**18), np.float32)
    refused = [
        ("scatter_rows", [values, ids, values], {**scatter, "drop": 0}),
        ("scatter_rows", [values, np.arange(3), values, ids], {**scatter, "drop": 0}),
        *(("segment_rows", [wide, ids, np.array([size])], segments) for size in (huge, -huge - 1)),
        ("segment_rows", [wide.T.copy(), ids, np.array([huge])], {**segments, "axis": 1}),
        ("softmax_rows", [wide, ids - 1, np.array([huge])], {"axis": 0, "log": 0}),
        ("segment_position", [wide, ids, np.array([huge])], {"axis": 0, "reduce": "max"}),
        ("merge_at", [values, np.stack([ids] * 4, 1), values], scatter),
    ]
    for op_type, inputs, attributes in refused:
        assert_refused(library, op_type, inputs, **attributes)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for dtype, reduction, _ in itertools.product(ELEMENT_TYPES, REDUCTIONS, range(2)):
        check_reduction(sys.argv[1], rng, dtype, reduction)
    for reduction, _ in itertools.product(REDUCTIONS, range(8)):  # float32 has a loop for each common width
        check_reduction(sys.argv[1], rng, np.dtype(np.float32), reduction)
    for dtype, reduction in itertools.product(ELEMENT_TYPES, REDUCTIONS):
        check_elements(sys.argv[1], rng, dtype, reduction)
    for dtype, reduction in itertools.product(ELEMENT_TYPES, ("max", "min")):
        check_position(sys.argv[1], rng, dtype, reduction)
        check_sorting(sys.argv[1], rng, dtype)
    for _ in range(20):
        check_tuples(sys.argv[1], rng)
    for reduction, include_self in itertools.product(REDUCTIONS, (0, 1)):
        check_in_place(sys.argv[1], rng, reduction, include_self)
    check_wrong_shapes(sys.argv[1])
    assert sum(check_loop_program(sys.argv[1], rng) for _ in range(8)) >= 4
    for dtype, log, _ in itertools.product(FLOATS, (False, True), range(3)):
        check_softmax(sys.argv[1], rng, dtype, log)
    for _ in range(100):
        check_refusal(sys.argv[1], rng)
    for huge in HUGE:
        check_huge_numbers(sys.argv[1], huge)
    print("no difference")
