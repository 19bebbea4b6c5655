"""Exports in ONNX's reference evaluator, with scatters that refuse what TensorRT and CUDA get wrong."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from tests.back_ends.trials import Trial, trials
from tests.export.matrix import Case
from tests.support import OLD_RELEASES, runner

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


class UnsafeError(Exception):
    pass


def require(condition, what):
    if not condition:
        raise UnsafeError(what)


def scattered(data, places, updates, reduction):
    result = data.copy()
    if reduction == "none":
        result[places] = updates
    else:
        UFUNCS[reduction].at(result, places, updates)
    return result


def scatters(*, tensorrt, fixed=True):
    """Both operators as onnxruntime's CUDA provider has them and, with `tensorrt`, within its limits too."""

    class ScatterElements(OpRun):
        op_domain = ""

        def _run(self, data, indices, updates, axis=0, reduction="none"):
            places = list(np.indices(indices.shape))
            places[axis] = indices
            result = scattered(data, tuple(places), updates, reduction)
            if tensorrt and reduction == "none":
                require(not fixed or indices.shape[axis] <= data.shape[axis], "a long index")
            elif tensorrt:
                require((indices >= 0).all(), "a negative index")
                require(
                    (np.delete(data.shape, axis) == np.delete(updates.shape, axis)).all(), "narrow updates"
                )
            if reduction != "none" and data.dtype.kind in "biu":
                require(data.dtype == np.int64, "integers as float32")  # whose atomic sum flushes subnormals
                floats = scattered(data.view(float), tuple(places), updates.copy().view(float), reduction)
                require(not np.isnan(floats).any() and (floats.view(np.int64) == result).all(), "integers")
            return (result,)

    class ScatterND(OpRun):
        op_domain = ""

        def _run(self, data, indices, updates, reduction="none"):
            require(reduction == "none" or (not tensorrt and data.dtype == np.float32), "ScatterND")
            return (scattered(data, tuple(np.moveaxis(indices, -1, 0)), updates, reduction),)

    return [ScatterElements, ScatterND]


def run(model, arrays, **limits):
    if OLD_RELEASES:
        pytest.skip("the reference evaluator of this onnx has faults of its own")
    feeds = {value.name: np.asarray(array) for value, array in zip(model.graph.input, arrays, strict=True)}
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model, new_ops=scatters(**limits)).run(None, feeds)[0]


def assert_safe(trial, **limits):
    model, arrays, expected = trial.export
    np.testing.assert_allclose(run(model, arrays, **limits), expected, rtol=1e-5, atol=1e-6)


NARROW = (4, 3), np.array([[1, 1], [3, 1]]), (2, 2)
MORE = [
    *(Case("scatter_reduce", {"dim": 0, "reduction": r}, NARROW) for r in ("add", "max", "mean")),
    Case("scatter_elements", {}, ((1, 3), np.array([[0, -1], [0, 0]]), (2, 2))),
    Case("segment_csr", {}, ((3,), np.array([1, 2, 3]))),
]


@pytest.mark.parametrize(
    "trial",
    [
        *trials("plain"),
        *trials("plain", ["float32"], symbolic=True),
        *(t for t in trials("plain", ["int64", "bool"]) if t.case.variant == "scatter_nd"),
        *(Trial(c, np.dtype("float32"), "plain", symbolic=s) for c in MORE for s in (False, True)),
    ],
    ids=str,
)
def test_plain_is_right_on_tensorrt_and_cuda(trial):
    assert_safe(trial, tensorrt=True, fixed=not trial.symbolic)


@pytest.mark.parametrize(
    "trial", [*trials("onnxruntime", ["float32"]), *trials("native", ["float32"])], ids=str
)
def test_positions_and_counts_are_right_on_cuda_under_every_target(trial):
    assert_safe(trial, tensorrt=False)


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize("bad", [2, 3, -3, -4])
def test_an_index_out_of_range_still_fails(reduction, bad):
    function = sf.scatter_nd.function(reduction=reduction)
    model = sf.to_model(function, FLOAT[2, 2], INT64[4, 1], FLOAT[4, 2], target="plain")
    with pytest.raises(Exception, match="require__indices_are_in_range"):
        runner(model)(np.zeros((2, 2), "f"), np.array([[0], [1], [bad], [0]]), np.ones((4, 2), "f"))


@pytest.mark.parametrize("inline", [False, True])
def test_an_index_that_is_known_not_to_be_negative_costs_nothing(inline):
    @sf.script()
    def by_class(x: FLOAT["N", 4], scores: FLOAT["E", "N"], rows: FLOAT["E", 4]):
        return x.at[scores.argmax(1)].add(rows)

    model = sf.to_model(by_class, target="plain", inline=inline)
    nodes = [node for scope in (model.graph, *model.functions) for node in scope.node]
    assert "Range" not in {node.op_type for node in nodes}


def foreign(signature, body):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> g {signature} {{ {body} }}')


ADD = 'y = ScatterElements<reduction="add">(x, i, u)'
FAULTS = {
    "negative": (
        foreign("(float[3] x, float[1] u) => (float[3] y)", f"i = Constant<value_ints=[-1]>() {ADD}"),
        [np.zeros(3, "f"), np.float32([5])],
        [0, 0, 5],
    ),
    "padding": (
        foreign(
            "(float[N] x, int64[E] ids, bool[E] real, float[E] u) => (float[N] y)",
            f"pad = Constant<value_int=-1>() i = Where(real, ids, pad) {ADD}",
        ),
        [np.zeros(3, "f"), np.array([0, 0]), np.array([True, False]), np.float32([5, 7])],
        [5, 0, 7],
    ),
    "narrow": (
        foreign("(float[2, 3] x, int64[1, 2] i, float[1, 2] u) => (float[2, 3] y)", ADD),
        [np.zeros((2, 3), "f"), np.array([[1, 1]]), np.float32([[5, 7]])],
        [[0, 0, 0], [5, 7, 0]],
    ),
    "long": (
        foreign("(float[1] x, int64[2] i, float[2] u) => (float[1] y)", "y = ScatterElements(x, i, u)"),
        [np.zeros(1, "f"), np.array([0, 0]), np.float32([5, 7])],
        [7],
    ),
    "integers": (
        foreign("(int64[1] x, int64[1] i, int64[1] u) => (int64[1] y)", ADD),
        [np.array([5]), np.array([0]), np.array([-3])],
        [2],
    ),
    "ScatterND": (
        foreign("(float[2] x, int64[1, 1] i, float[1] u) => (float[2] y)", ADD.replace("Elements", "ND")),
        [np.zeros(2, "f"), np.array([[1]]), np.float32([5])],
        [0, 5],
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_lint_finds_and_rewrite_fixes_what_the_graph_shows(name):
    model, arrays, expected = FAULTS[name]
    with pytest.raises(UnsafeError):
        run(model, arrays, tensorrt=True)
    assert "unsafe-on-gpu" in [finding.rule for finding in sf.lint(model, target="plain")]
    assert "unsafe-on-gpu" not in [finding.rule for finding in sf.lint(model)]
    fixed = sf.rewrite(model, target="plain")
    assert run(fixed, arrays, tensorrt=True).tolist() == expected
    assert sf.lint(fixed, target="plain") == []


def test_an_index_of_which_the_graph_shows_nothing_is_no_finding():
    assert sf.lint(foreign("(float[N] x, int64[E] i, float[E] u) => (float[N] y)", ADD), target="plain") == []


@pytest.mark.parametrize("inline", [False, True])
def test_rewrite_fixes_an_export_for_another_target(inline):
    arrays = [np.float32([[2], [6], [4]]), np.array([0, -1, 0]), np.array(2)]
    function = sf.segment_argmax.function()
    assert sf.lint(sf.to_model(function, *arrays, inline=inline, target="plain"), target="plain") == []
    model = sf.to_model(function, *arrays, inline=inline)
    assert {finding.rule for finding in sf.lint(model, target="plain")} == {"unsafe-on-gpu"}
    assert run(sf.rewrite(model, target="plain", inline=True), arrays, tensorrt=True).tolist() == [[2], [3]]
