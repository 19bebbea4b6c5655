"""The PyTorch family against torch."""

import math
import subprocess
import sys

import numpy as np
import onnxscript
import pytest
from onnxscript import BOOL, DOUBLE, FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from tests.support import assert_same, runner, symbolic

torch = pytest.importorskip("torch")

from tests.torch_export import cases  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce")

DATA, INDEX, UPDATES = np.array([10.0, 20, 30]), np.array([0, 0, 2]), np.array([2.0, 6, 4])
MATRIX = np.zeros((2, 3))


def check(case, dtype, *, draws=25, reference=False, **export):
    rng = np.random.default_rng(0)
    model = sf.to_model(case.function(), *symbolic(*case.draw(rng, dtype)), **export)
    run = runner(model, reference=reference)
    for _ in range(draws):
        arrays = case.draw(rng, dtype)
        assert_same(run(*arrays), case.expected(*arrays))


@pytest.mark.parametrize(("number", "case"), list(enumerate(cases.ONE_OF_EACH + cases.OTHERS)), ids=str)
def test_matches_torch(number, case):
    check(case, ["float32", "int64", "float64", "int32"][number % 4])


@pytest.mark.parametrize(("number", "case"), list(enumerate(cases.ONE_OF_EACH)), ids=str)
def test_narrow_types_on_other_targets(number, case):
    dtype = ["bool", "float16", "bfloat16", "int8", "uint8", "int16"][number % 6]
    check(case, dtype, **({"target": "native"} if number % 2 else {"target": "portable", "opset": 13}))


@pytest.mark.parametrize("case", cases.ONE_OF_EACH, ids=str)
def test_reference_evaluator(case):
    check(case, "float32", draws=6, reference=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weighted_bincount(dtype):
    check(cases.bincount(True, 0), dtype)


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "uint8", "int16"])
def test_one_mask_in_narrow_types(dtype):
    check(cases.index_put("m1", 2, 2, True), dtype)


@pytest.mark.parametrize("values", [np.array(7.0), UPDATES[:2]], ids=["one", "several"])
@pytest.mark.parametrize("fixed", [True, False])
def test_one_mask_needs_no_control_flow(values, fixed):
    arrays = DATA, INDEX == 0, values
    types = [DOUBLE[3], BOOL[3], DOUBLE[2] if values.ndim else DOUBLE] if fixed else symbolic(*arrays)
    model = sf.to_model(sf.index_put.function(), *types, inline=True)
    assert not {"If", "NonZero"} & {node.op_type for node in model.graph.node}
    assert runner(model)(*arrays).tolist() == [*np.broadcast_to(values, 2), 30]
    if values.ndim:
        with pytest.raises(Exception, match="values_broadcast"):
            runner(model)(DATA, INDEX == 2, values)


def test_fixed_shapes_broadcast_from_one_to_zero():
    column, nothing = np.ones((4, 1)), np.zeros(0, bool)
    for function, arrays, expected in (
        (sf.masked_scatter.function(), (column, nothing, DATA), np.ones((4, 0))),
        (sf.index_put.function(), (MATRIX[:, :0], INDEX[:1], column[:1]), MATRIX[:, :0]),
    ):
        assert_same(runner(sf.to_model(function, *arrays))(*arrays), expected)


def test_narrow_weights_do_not_overflow():
    assert_same(sf.bincount([1, 1], np.array([200, 200], np.uint8)), np.array([0, 400], np.int32))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: sf.scatter_reduce(DATA, INDEX, UPDATES, dim=0, reduction="mean"), [6.0, 20, 17]),
        (lambda: sf.scatter_reduce(DATA, [0, 1], UPDATES, dim=0, reduction="sum"), [12.0, 26, 30]),
        (lambda: sf.scatter_reduce(1.0, [0, 0], [5, 2], dim=0, reduction="sum"), 8.0),
        (lambda: sf.scatter_reduce(MATRIX, INDEX[:0], UPDATES, dim=1, reduction="sum"), MATRIX),
        (lambda: sf.scatter_reduce([0.0], [0, 0], [math.nan, 5], dim=0, reduction="amax"), [math.nan]),
        (lambda: sf.index_add(DATA, INDEX.astype(np.uint8), UPDATES, dim=0, alpha=0.5), [14.0, 20, 32]),
        (lambda: sf.index_add(np.float16([-6e4]), [0], [6e4], dim=0, alpha=2), np.float16([6e4])),
        (lambda: sf.index_fill(DATA, [0, -1], dim=0, value=0.1), [0.1, 20, 0.1]),
        (lambda: sf.index_put([[1, 2], [3, 4]], (None, [1, 1]), 10, accumulate=True), [[1, 22], [3, 24]]),
        (lambda: sf.index_put([[1, 2], [3, 4]], [[0, 1], [1, 0]], [8, 9]), [[1, 8], [9, 4]]),
        (lambda: sf.index_put(DATA, DATA > 15, 0), [10.0, 0, 0]),
        (lambda: sf.index_put(1.0, [True], 2.0), 2.0),
        (lambda: sf.masked_scatter([10, 20, 30], [True, False, True], [2, 6, 4]), [2, 20, 6]),
    ],
)
def test_known_values(call, expected):
    assert_same(call(), expected)


def test_index_put_is_called_in_all_three_ways():
    @sf.script()
    def ours(x: DOUBLE["N", "M"], mask: BOOL["M"], rows: INT64["E", 1]):
        return sf.index_put(sf.index_put(x, [None, mask], 0.1), (rows, mask), 1.0, accumulate=True)

    put = sf.index_put.function(indices=(None, True))
    add = sf.index_put.function(indices=2, accumulate=True)

    @onnxscript.script(default_opset=op)
    def plain(
        x: DOUBLE["N", "M"], mask: BOOL["M"], rows: INT64["E", 1], a: DOUBLE, b: DOUBLE
    ) -> DOUBLE["N", "M"]:
        return add(put(x, mask, a), rows, mask, b)

    arrays, expected = (
        (MATRIX, np.array([True, False, True]), np.array([[1], [-1]])),
        [[0.1, 0, 0.1], [2.1, 0, 2.1]],
    )
    assert_same(runner(sf.to_model(ours))(*arrays), expected)
    assert_same(runner(plain.to_model_proto())(*arrays, 0.1, 1.0), expected)


def test_layers_share_one_sort_and_fuse_their_gathers():
    @sf.script()
    def layers(x: FLOAT["N", 32], source: INT64["E"], target: INT64["E"]):
        hidden = sf.index_add(x, target, op.Gather(x, source), dim=0, alpha=2)
        return sf.index_reduce(
            x, target, op.Gather(hidden, source), dim=0, reduction="max", include_self=False
        )

    model = sf.to_model(layers)
    operators = [node.op_type for node in model.graph.node]
    assert "Gather" not in operators and sum(name.startswith("sort_rows") for name in operators) == 1
    rng = np.random.default_rng(0)
    arrays = cases.values(rng, "float32", (50, 32)), *rng.integers(40, size=(2, 6000))
    x, source, target = map(torch.from_numpy, arrays)
    hidden = x.index_add(0, target, x[source], alpha=2)
    run = runner(model)
    assert_same(run(*arrays), x.index_reduce(0, target, hidden[source], "amax", include_self=False).numpy())
    with pytest.raises(Exception, match="indices_are_in_range"):
        run(*arrays[:2], arrays[2] - 1)


ADD = {"dim": 0, "reduction": "add"}
MISFITS = [
    (sf.scatter_reduce, ADD, (DATA, [0, -1, 0], UPDATES), r"index must be in \[0, 3\); got -1"),
    (sf.scatter_reduce, ADD, (DATA, [0, 3, 0], UPDATES), r"index must be in \[0, 3\); got 3"),
    (sf.scatter_reduce, ADD, (DATA, INDEX, UPDATES[:2]), "no larger than src"),
    (sf.scatter_reduce, ADD, (MATRIX, [[0] * 4], np.ones((1, 4))), "no larger than input"),
    (sf.scatter_reduce, ADD, (MATRIX, [0], MATRIX), "the rank of input"),
    (sf.index_add, {"dim": 0}, (DATA, [-1, 0, 0], UPDATES), r"index must be in \[0, 3\); got -1"),
    (sf.index_copy, {"dim": 0}, (np.zeros((2, 2, 3)), [0], np.ones((1, 3, 2))), "source must have the shape"),
    (sf.index_fill, {"dim": 0, "value": 1}, (DATA, [-4]), r"index must be in \[-3, 3\); got -4"),
    (sf.masked_scatter, {}, (DATA, [True, True, False], [1.0]), "source must have an element for each"),
    (sf.index_put, {}, (MATRIX, ([0], [3]), 1.0), r"indices\[1\] must be in \[-3, 3\); got 3"),
    (sf.index_put, {}, (MATRIX, (np.ones((3, 2), bool),), 1.0), "the dimensions that it masks"),
    (sf.index_put, {}, (MATRIX, ([0],), MATRIX), "values must broadcast"),
    (sf.index_put, {}, (DATA, ([0], [0]), 1.0), "at most the 1 dimensions"),
    (sf.slice_scatter, {"start": 1}, (DATA, UPDATES), r"the shape of the slice, \[2\]; got \[3\]"),
    (sf.select_scatter, {"dim": 0, "index": 2}, (MATRIX, DATA), r"index must be in \[-2, 2\); got 2"),
    (sf.diagonal_scatter, {}, (np.zeros((2, 2, 3)), MATRIX), "the shape of the diagonal"),
    (sf.bincount, {}, ([1, -1],), "input must be 0 or more; got -1"),
]


@pytest.mark.parametrize(("variant", "options", "tensors", "message"), MISFITS)
def test_misfits_are_refused_in_python_and_in_the_graph(variant, options, tensors, message):
    with pytest.raises(ValueError, match=message):
        variant(*tensors, **options)
    layout = {"indices": len(tensors[1])} if variant is sf.index_put else {}
    arrays = [np.asarray(a) for t in tensors for a in (t if isinstance(t, tuple) else [t])]
    function = variant.function(**options, **layout)
    with pytest.raises(Exception, match=r"ONNXRuntimeError|must"):
        runner(sf.to_model(function, *symbolic(*arrays)))(*arrays)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sf.index_add(DATA, INDEX, UPDATES, dim=1), ValueError, r"dim must be in \[-1, 1\)"),
        (lambda: sf.index_add(DATA, [[0]], UPDATES, dim=0), ValueError, "index must be a vector"),
        (lambda: sf.index_add(INDEX, INDEX, INDEX, dim=0, alpha=0.5), sf.LiteralError, "0.5"),
        (lambda: sf.index_add([True], [0], [True], dim=0, alpha=-1), sf.LiteralError, "alpha must be 0 or 1"),
        (lambda: sf.index_fill(np.uint8([1]), [0], dim=0, value=300), sf.LiteralError, "300"),
        (lambda: sf.masked_scatter(DATA, INDEX, UPDATES), TypeError, "mask must have the type bool"),
        (lambda: sf.index_put(DATA, (DATA,), 1), TypeError, "an integer type or bool"),
        (lambda: sf.index_put(DATA, (None,), 1), ValueError, "at least one tensor"),
        (lambda: sf.index_put(MATRIX, ([0, 1], [0, 1, 2]), 1), ValueError, "indices must broadcast"),
        (lambda: sf.slice_scatter(DATA, DATA, step=0), ValueError, "step must be 1 or more"),
        (lambda: sf.diagonal_scatter(MATRIX, DATA, dim1=1, dim2=-1), ValueError, "different dimensions"),
        (lambda: sf.bincount(INDEX, minlength=-1), ValueError, "minlength must be 0 or more"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_importing_the_package_does_not_import_torch():
    code = "import sys, scatterfuncs as sf; sf.index_put, sf.torch.translation_table; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
