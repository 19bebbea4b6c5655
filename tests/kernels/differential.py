"""Seeded calls of the kernels, good and bad, against a serial loop in NumPy.

The tests import this, and also run it as a program under AddressSanitizer: `differential.py LIBRARY`.
"""

import contextlib
import itertools
import sys

import numpy as np
import onnx
import onnxruntime

from scatterfuncs.export.runtime import Session
from tests.support import ELEMENT_TYPES, FLOATS, assert_same, random_values

REDUCTIONS = ["none", "add", "mul", "max", "min", "mean"]
UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "mean": np.add}
Refused = onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument


def call(library, op_type, inputs, threads=3, **attributes):
    """Run one node that has no body, so that only a kernel can."""
    given = {f"x{i}": array for i, array in enumerate(inputs) if array is not None}
    names = [f"x{i}" if array is not None else "" for i, array in enumerate(inputs)]
    node = onnx.helper.make_node(op_type, names, ["y"], domain="scatterfuncs", **attributes)
    ends = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in [*given.items(), ("y", inputs[0])]
    ]
    imports = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("scatterfuncs", 1)]
    graph = onnx.helper.make_graph([node], "g", ends[:-1], ends[-1:])
    model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)
    # Without an arena, each tensor is an allocation of its own, whose ends the sanitizer guards.
    return Session(model, threads=threads, arena=False, library=library).run(given)[0]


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


def serial(data, index, updates, reduction, include_self):
    """Along axis 0, for an index within range. `ufunc.at` takes the updates one at a time, in order."""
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
        UFUNCS[reduction].at(result, index, updates)
        if reduction == "mean":
            counts = np.maximum(np.bincount(index, minlength=len(data)) + include_self, 1)
            counts = counts.reshape(-1, *[1] * (data.ndim - 1)).astype(wide)
            result = result // counts if exact_mean else result / counts
        return result.astype(dtype)


def draw(rng, dtype, shape):
    """Floats whose sums round, so that only the serial order gives the same bits."""
    if dtype not in FLOATS:
        return random_values(rng, dtype, shape)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-7, 3, shape)
    values[rng.random(shape) < 0.001] = rng.choice([np.nan, np.inf, -np.inf])
    return values.astype(dtype)


def draw_sizes(rng):
    """The sizes before the axis, the rows, the updates and the sizes after. Half are large enough to be divided."""
    before, after = (
        [(), (), (), (2,), (0,)][rng.integers(5)],
        [(), (2,), (4,), (8,), (0,), (3, 5), (2, 32)][rng.integers(7)],
    )
    if rng.random() < 0.5:
        return before, int(rng.integers(0, 9)), int(rng.integers(0, 20)), after
    return before[:0], int(rng.choice([1, 2, 700, 3000])), int(rng.integers(2000, 5000)), (2, 33)


def draw_index(rng, count, low, high):
    skewed = np.minimum(rng.zipf(1.3, count) - 1 + low, high - 1)
    return skewed if rng.random() < 0.5 else rng.integers(low, high, count)


def check_reduction(library, rng, dtype, reduction):
    before, rows, count, after = draw_sizes(rng)
    axis, is_segment, include_self = len(before), rng.random() < 0.4, bool(rng.integers(2))
    drop = is_segment or rows == 0 or rng.random() < 0.3
    index = draw_index(rng, count, -2, rows + 2) if drop else draw_index(rng, count, -rows, rows)
    data, table = draw(rng, dtype, (*before, rows, *after)), draw(rng, dtype, (*before, count, *after))
    updates, extra = table, []
    if not before and count and rng.random() < 0.5:
        table = table[: count // 2 + 1]
        extra = [rng.integers(-len(table), len(table), count)]
        updates = table[extra[0]]
        shapes = [(), (count, *[1] * len(after)), (count, *after[:1], *[1] * len(after[1:]))]
        if rng.random() < 0.6:
            extra.append(draw(rng, dtype, (1, *shapes[rng.integers(3)]))[0, ...])
            with np.errstate(all="ignore"):
                updates = updates * extra[1]
    options = {
        "axis": axis - data.ndim * int(rng.integers(2)),
        "reduce": reduction,
        "threads": int(rng.integers(1, 5)),
    }
    if is_segment:
        empty = str(rng.choice(["zero", "identity"]))
        result = call(
            library, "segment_rows", [table, index, np.array([rows]), *extra], empty=empty, **options
        )
        fill = 0 if empty == "zero" and reduction in ("max", "min") else identity(dtype, reduction)
        data, include_self = np.full(data.shape, fill, dtype), False
    else:
        options |= {"include_self": int(include_self), "drop": int(drop)}
        result = call(library, "scatter_rows", [data, index, table, *extra], **options)
    kept = (index >= 0) & (index < rows) if drop else np.ones(count, bool)
    moved = np.moveaxis(data, axis, 0), index[kept] % max(rows, 1), np.moveaxis(updates, axis, 0)[kept]
    assert_same(result, np.moveaxis(serial(*moved, reduction, include_self), 0, axis))


def check_softmax(library, rng, dtype, log):
    before, rows, count, after = draw_sizes(rng)
    index = draw_index(rng, count, -1, rows + 1)
    values = (rng.normal(size=(count, *before, *after)) * 3).astype(dtype)
    values[index == 1] = -np.inf
    expected = np.full(values.shape, -np.inf)
    for row in set(index[(index >= 0) & (index < rows)].tolist()) - {1}:
        members = values[index == row].astype(np.float64)
        expected[index == row] = members - np.logaddexp.reduce(members)
    inputs = [np.ascontiguousarray(np.moveaxis(values, 0, len(before))), index, np.array([rows])]
    result = call(library, "softmax_rows", inputs, axis=len(before), log=int(log))
    assert (
        result.tobytes() == call(library, "softmax_rows", inputs, 1, axis=len(before), log=int(log)).tobytes()
    )
    tolerance = {2: 1e-2, 4: 1e-4, 8: 1e-12}[dtype.itemsize]
    np.testing.assert_allclose(
        np.moveaxis(result, len(before), 0).astype(np.float64),
        expected if log else np.exp(expected),
        rtol=tolerance,
        atol=tolerance * (1 if log else 1e-4),
    )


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
    with contextlib.suppress(Refused):
        call(library, "scatter_rows", inputs, **options)
        raise AssertionError(f"fault {fault} was accepted")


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
    ]
    for op_type, inputs, attributes in refused:
        with contextlib.suppress(Refused):
            call(library, op_type, inputs, **attributes)
            raise AssertionError(f"{op_type} accepted {huge}")


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for dtype, reduction, _ in itertools.product(ELEMENT_TYPES, REDUCTIONS, range(2)):
        check_reduction(sys.argv[1], rng, dtype, reduction)
    for dtype, log, _ in itertools.product(FLOATS, (False, True), range(3)):
        check_softmax(sys.argv[1], rng, dtype, log)
    for _ in range(100):
        check_refusal(sys.argv[1], rng)
    for huge in HUGE:
        check_huge_numbers(sys.argv[1], huge)
    print("no difference")
