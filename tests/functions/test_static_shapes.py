"""Fixed shapes and computed operands, with which onnxruntime folds the library's branches when it loads."""

import numpy as np
import onnx
import onnxscript
import pytest
from onnxscript import opset18 as op
from onnxscript.onnx_types import tensor_type_registry

import scatterfuncs as sf
from tests.support import assert_close, assert_same, random_values, runner

ROWS = sf.ScatterDims((1,), (0,), (0,), 1)


def calls(size, count, width, dtype):
    rng = np.random.default_rng(0)
    data, updates = random_values(rng, dtype, (size, width)), random_values(rng, dtype, (count, width))
    index = rng.integers(0, size, count)
    column, full = index[:, None], rng.integers(0, size, updates.shape)
    for reduction in ("none", "add", "max", "mean"):
        yield sf.scatter_nd, (data, column, updates), {"reduction": reduction}
        yield sf.scatter_elements, (data, full, updates), {"reduction": reduction}
        yield sf.segment_reduce, (updates, index, np.array([size])), {"reduction": reduction}
    yield sf.scatter_nd, (data, np.stack([index, index % width], 1), updates[:, 0]), {"reduction": "max"}
    yield sf.segment_argmax, (updates, full, np.array([size])), {}
    yield sf.segment_softmax, (updates, index, np.array([size])), {}
    yield sf.xla_scatter, (data, column, updates), {"dims": ROWS, "reduction": "max"}
    yield sf.index_add, (data, index, updates), {"dim": 0}
    yield sf.index_reduce, (data, index, updates), {"dim": 0, "reduction": "max", "include_self": False}
    yield sf.scatter_reduce, (data, full, updates), {"dim": 0, "reduction": "min", "include_self": False}


def cases():
    """Every call at a size that sorts, and the two row functions also at one that does not."""
    small = [call for call in calls(5, 9, 2, np.float32) if call[0] in (sf.scatter_nd, sf.segment_reduce)]
    for variant, arrays, options in [*small[2:6], *calls(60, 5000, 40, np.float32)]:
        yield pytest.param(variant, arrays, options, id=f"{variant.name}-{options.get('reduction')}")


@pytest.mark.parametrize(("variant", "arrays", "options"), list(cases()))
def test_the_model_loads_and_agrees(variant, arrays, options):
    @sf.script()
    def computed(a, b, c):
        operands = [op.Max(x, x) for x in (a, b, c)]
        result = variant(*operands, **options)
        return result, op.Concat(*[op.Shape(x, start=-1) for x in operands], op.Shape(result), axis=0)

    # The standard graph, since a call on arrays takes the kernels, which have an Exp of their own.
    expected = runner(sf.to_model(variant.function(**options), *arrays))(*arrays)
    fixed = sf.to_model(computed, *arrays)
    plain = computed.to_model_proto()
    for ends, typed in ((plain.graph.input, fixed.graph.input), (plain.graph.output, fixed.graph.output)):
        for end, other in zip(ends, typed, strict=True):
            end.type.CopyFrom(other.type)
    assert_same(runner(fixed)(*arrays)[0], expected)
    # A model that is not prepared never sorts, so it sums exponentials in another order.
    rtol = 2e-6 if variant is sf.segment_softmax else 0
    assert_close(runner(plain)(*arrays)[0], expected, rtol=rtol)


@pytest.mark.parametrize(
    ("reduction", "dtype", "count", "constants"),
    [
        ("none", "float32", 9, [1]),
        ("add", "float32", 0, [0, 1]),
        ("mean", "int64", 5000, [0, 1, 2]),
        ("max", "int32", 50_000, [1]),
    ],
)
def test_constant_operands_in_a_model_that_is_not_prepared(reduction, dtype, count, constants):
    rng = np.random.default_rng(1)
    data, updates = (
        rng.integers(9, size=(60, 48)).astype(dtype),
        rng.integers(9, size=(count, 48)).astype(dtype),
    )
    arrays = [data, np.minimum(rng.zipf(1.3, (count, 1)), 59), updates]
    scatter = sf.scatter_nd.function(reduction=reduction)

    @onnxscript.script(default_opset=op)
    def plain(a, b, c):
        return scatter(a, b, c)

    types = [type_of(array) for array in arrays]
    model = plain.to_model_proto(input_types=types, output_types=types[:1])
    for position in reversed(constants):
        name = model.graph.input.pop(position).name
        model.graph.initializer.append(onnx.numpy_helper.from_array(arrays[position], name))
    given = [array for position, array in enumerate(arrays) if position not in constants]
    assert_same(runner(model)(*given), sf.scatter_nd(*arrays, reduction=reduction))


def type_of(array):
    return tensor_type_registry[onnx.helper.np_dtype_to_tensor_dtype(array.dtype)][array.shape]
