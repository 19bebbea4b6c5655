import ml_dtypes
import numpy as np
import onnx
import onnxscript
import pytest
from onnxscript import INT64, opset18 as op

import scatterfuncs as sf
from tests import oracles
from tests.support import ELEMENT_TYPES, INTEGERS, TARGETS, assert_same, random_values, runner, symbolic

REDUCTIONS = ["none", "add", "mul", "max", "min", "mean"]
DATA, INDEX, UPDATES = np.array([10.0, 20, 30]), np.array([0, 0, 2]), np.array([2.0, 6, 4])


def exported(variant, arrays, target="onnxruntime", reference=False, **options):
    """The variant with symbolic shapes, so that only the graph can check anything."""
    return runner(
        sf.to_model(variant.function(**options), *symbolic(*arrays), target=target), reference=reference
    )


def nd_case(rng, dtype, shape, batch, depth):
    indices = np.zeros((*batch, depth), np.int64)
    for i, size in enumerate(shape[:depth]):
        indices[..., i] = rng.integers(-size, max(size, 1), batch)
    return random_values(rng, dtype, shape), indices, random_values(rng, dtype, (*batch, *shape[depth:]))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_every_type_and_reduction(dtype, reduction):
    rng = np.random.default_rng(0)
    data, indices, updates = nd_case(rng, dtype, (4, 5), (9,), 1)
    assert_same(
        sf.scatter_nd(data, indices, updates, reduction=reduction),
        oracles.scatter_nd(data, indices, updates, reduction),
    )
    indices = rng.integers(-4, 4, updates.shape)
    assert_same(
        sf.scatter_elements(data, indices, updates, reduction=reduction),
        oracles.scatter_elements(data, indices, updates, 0, reduction),
    )


@pytest.mark.parametrize(
    ("shape", "batch", "depth"),
    [
        ((), (), 0),
        ((), (3,), 0),
        ((3, 2), (4,), 0),
        ((3,), (), 1),
        ((3, 2, 4), (2, 5), 2),
        ((2, 3, 2, 2), (7,), 4),
        ((3, 2), (0,), 1),
        ((0, 2), (0,), 1),
        ((3, 0), (4,), 1),
        ((3, 2, 2), (2, 0), 2),
    ],
)
@pytest.mark.parametrize("reduction", ["none", "max", "mean"])
def test_scatter_nd_shapes(shape, batch, depth, reduction):
    arrays = nd_case(np.random.default_rng(1), np.float32, shape, batch, depth)
    expected = oracles.scatter_nd(*arrays, reduction)
    assert_same(sf.scatter_nd(*arrays, reduction=reduction), expected)
    if reduction != "mean":
        model = sf.to_model(sf.scatter_nd.function(reduction=reduction), *arrays)
        assert_same(runner(model)(*arrays), expected)
        assert_same(runner(model, reference=True)(*arrays), expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("axis", "reduction"), [(0, "none"), (-1, "add"), (1, "mean"), (-3, "min")])
def test_scatter_elements_shapes(target, axis, reduction):
    rng = np.random.default_rng(2)
    run = None
    for _ in range(25):
        shape = rng.integers(0, 5, 3)
        smaller = [rng.integers(0, size + 1) for size in shape]
        smaller[axis] = rng.integers(0, 7) if shape[axis] else 0
        indices = rng.integers(-shape[axis], max(shape[axis], 1), smaller)
        arrays = random_values(rng, np.float64, shape), indices, random_values(rng, np.float64, smaller)
        run = run or exported(sf.scatter_elements, arrays, target, axis=axis, reduction=reduction)
        assert_same(run(*arrays), oracles.scatter_elements(*arrays, axis, reduction))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("reduction", ["max", "min"])
@pytest.mark.parametrize("reference", [False, True])
def test_nan_propagates_in_any_order(target, reduction, reference):
    nan, inf = np.nan, np.inf
    data = np.array([1, 1, nan, 1, -inf, 7], np.float32)
    index = np.array([0, 0, 1, -5, 2, 3, 3, 4])
    updates = np.array([nan, 5, 5, nan, 5, inf, -inf, -inf], np.float32)
    expected = np.array([nan, nan, nan, inf if reduction == "max" else -inf, -inf, 7], np.float32)
    for variant, indices in ((sf.scatter_nd, index[:, None]), (sf.scatter_elements, index)):
        run = exported(variant, (data, indices, updates), target, reference, reduction=reduction)
        assert_same(run(data, indices, updates), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_types_accumulate_in_float32(dtype):
    result = sf.scatter_nd(
        np.zeros(1, dtype), np.zeros((4096, 1), np.int64), np.ones(4096, dtype), reduction="add"
    )
    assert_same(result, np.array([4096], dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_indices_of_any_integer_type(dtype):
    assert_same(sf.scatter_nd(DATA, INDEX[:, None].astype(dtype), UPDATES), [6.0, 20, 4])
    assert_same(sf.scatter_elements(DATA, INDEX.astype(dtype), UPDATES), [6.0, 20, 4])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize(
    ("variant", "shape", "indices"),
    [
        (sf.scatter_nd, (3, 4), [[3]]),
        (sf.scatter_nd, (3, 4), [[-4]]),
        (sf.scatter_nd, (0, 4), [[0]]),
        (sf.scatter_nd, (3, 4), [[0, 4]]),
        (sf.scatter_nd, (3, 4), np.array([[2**64 - 1]], np.uint64)),
        (sf.scatter_elements, (3, 4), [[3]]),
        (sf.scatter_elements, (0, 4), [[0]]),
    ],
)
def test_an_index_out_of_range_is_an_error(target, reduction, variant, shape, indices):
    indices = np.asarray(indices)
    rows = variant is sf.scatter_nd
    arrays = np.zeros(shape), indices, np.ones((1, *shape[indices.shape[-1] :]) if rows else (1, 1))
    with pytest.raises(sf.BoundsError, match=r"indices.* must be in \["):
        variant(*arrays, reduction=reduction)
    run = exported(variant, arrays, target, reduction=reduction)
    with pytest.raises(Exception, match=r"in_range|bounds|invalid indice|Out of range|must be empty"):
        run(*arrays)


def test_shapes_that_do_not_fit_fail_in_the_graph_too():
    arrays = np.zeros((3, 2, 3)), np.array([[0]]), np.ones((1, 3, 2))
    with pytest.raises(ValueError, match=r"updates must have the shape .*\[1, 2, 3\]; got \[1, 3, 2\]"):
        sf.scatter_nd(*arrays)
    with pytest.raises(ValueError, match="updates must have the shape"):
        sf.to_model(sf.scatter_nd.function(), *arrays)
    with pytest.raises(Exception, match="Indices vs updates dimensions differs"):
        exported(sf.scatter_nd, arrays)(*arrays)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: sf.scatter_nd(DATA, [[0]], [1], reduction="avg"),
            ValueError,
            "none, add, mul, max, min, mean",
        ),
        (
            lambda: sf.scatter_nd(DATA, [[0.0]], [1]),
            TypeError,
            "indices must have an integer type; got float64",
        ),
        (
            lambda: sf.scatter_nd(DATA, [[0]], np.ones(1, "f")),
            TypeError,
            "type of data, float64; got float32",
        ),
        (lambda: sf.scatter_nd(INDEX, [[0]], [0.5]), sf.LiteralError, "updates must hold numbers that int64"),
        (lambda: sf.scatter_nd(DATA, [[0, 0]], [1]), ValueError, "at most the rank of data, 1; got 2"),
        (lambda: sf.scatter_nd(DATA + 1j, [[0]], [1]), TypeError, "data must be bool, .*; got complex128"),
        (lambda: sf.scatter_nd(DATA, [[0]], [1], "add"), TypeError, "options by keyword"),
        (lambda: sf.scatter_elements(DATA, [0], [1], axis=1), ValueError, r"axis must be in \[-1, 1\)"),
        (
            lambda: sf.scatter_elements(DATA, [0], [1], axis=0.0),
            TypeError,
            "axis must be an integer; got 0.0",
        ),
        (lambda: sf.scatter_elements(np.eye(2), [[0] * 3], [[1] * 3]), ValueError, "no larger than data"),
        (lambda: sf.tensor_scatter(np.eye(2), np.eye(2), [0, 0]), ValueError, "not be the batch dimension"),
        (lambda: sf.tensor_scatter(np.eye(2), np.eye(2), [0, 1], axis=1), sf.BoundsError, r"in \[0, 0\]"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_unique_indices_give_the_same_values(reduction):
    data, updates = np.array([1, np.nan, 3, 4], np.float16), np.array([np.nan, 5, 6], np.float16)
    index = np.array([-1, 1, 0])
    expected = oracles.scatter_elements(data, index, updates, 0, reduction)
    assert_same(
        sf.scatter_nd(data, index[:, None], updates, reduction=reduction, unique_indices=True), expected
    )
    assert_same(sf.scatter_elements(data, index, updates, reduction=reduction, unique_indices=True), expected)


def test_inputs_are_left_alone_and_may_be_views():
    data = np.arange(12.0).reshape(3, 4).T
    before = data.copy()
    result = sf.scatter_nd(data, [[1]], np.ones((1, 6), ">f8")[:, ::2], reduction="add")
    assert_same(result - before, np.outer([0.0, 1, 0, 0], [1, 1, 1]))
    assert_same(data, before)


def cache_oracle(past, update, starts, axis):
    result = np.moveaxis(past.copy(), axis, 1)
    for entry, start in enumerate(starts.tolist()):
        for step, values in enumerate(np.moveaxis(update, axis, 1)[entry]):
            result[entry, (start + step) % past.shape[axis]] = values
    return np.moveaxis(result, 1, axis)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_tensor_scatter_in_every_type(dtype):
    rng = np.random.default_rng(3)
    past, update = random_values(rng, dtype, (2, 3, 5, 2)), random_values(rng, dtype, (2, 3, 3, 2))
    starts = np.array([2, 0])
    assert_same(sf.tensor_scatter(past, update, starts), cache_oracle(past, update, starts, -2))


@pytest.mark.parametrize("axis", [1, 2, -1])
@pytest.mark.parametrize("starts", [np.array([-1, 2**63 - 1]), np.array([2**64 - 1, 7], np.uint64)], ids=str)
def test_tensor_scatter_wraps_round(axis, starts):
    rng = np.random.default_rng(4)
    for length in (0, 2, 3):
        past = rng.random((2, 3, 7, 5))
        update = rng.random(past.take(range(length), axis).shape)
        result = sf.tensor_scatter(past, update, starts, axis=axis, mode="circular")
        assert_same(result, cache_oracle(past, update, starts, axis))


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter_without_write_indices_starts_at_zero(mode):
    result = sf.tensor_scatter(np.zeros((2, 3)), np.array([[1.0, 2], [3, 4]]), axis=1, mode=mode)
    assert result.tolist() == [[1, 2, 0], [3, 4, 0]]


def test_tensor_scatter_never_spills_into_the_next_entry():
    arrays = np.zeros((2, 3)), np.ones((2, 2)), np.array([2, 0])
    with pytest.raises(Exception, match="indices_are_in_range"):
        exported(sf.tensor_scatter, arrays, axis=1)(*arrays)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "float16", "bool", "uint64"])
def test_in_a_plain_onnxscript_model(dtype):
    add, mean = sf.scatter_nd.function(reduction="add"), sf.scatter_elements.function(reduction="mean")
    largest, cache = sf.scatter_nd.function(reduction="max"), sf.tensor_scatter.function(axis=1)

    @onnxscript.script()
    def plain(data, index: INT64["E"], updates):
        rows = op.Unsqueeze(index, [1])
        written = cache(op.Unsqueeze(data, [0]), op.Unsqueeze(updates, [0]), [0])
        return add(data, rows, updates), mean(data, index, updates), largest(data, rows, updates), written[0]

    data, updates = DATA.astype(dtype), UPDATES.astype(dtype)
    model = plain.to_model_proto(io_types=symbolic(data)[0])
    if dtype in ("float16", "bool", "uint64"):
        model = sf.prepare(model)
    onnx.checker.check_model(model, full_check=True)
    expected = [oracles.scatter_elements(data, INDEX, updates, 0, r) for r in ("add", "mean", "max")]
    for result, wanted in zip(runner(model)(data, INDEX, updates), [*expected, updates], strict=True):
        assert_same(result, wanted)
