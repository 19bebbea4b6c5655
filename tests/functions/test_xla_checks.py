"""Dimension numbers and shapes that do not fit."""

import dataclasses

import numpy as np
import pytest
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from scatterfuncs import ScatterDims as Dims
from tests.support import runner, symbolic

BATCHED = Dims((2,), (1,), (1,), 2, (0,), (0,))
FITTING = {"operand": (2, 4, 3), "indices": (2, 5, 1), "updates": (2, 5, 3)}


def zeros(shapes):
    return [np.zeros(shape, np.int64) for shape in shapes.values()]


@pytest.mark.parametrize(
    ("field", "value", "rule"),
    [
        ("update_window_dims", (2, 1), "sorted"),
        ("update_window_dims", (2, 2), "unique"),
        ("update_window_dims", (-1,), "negative"),
        ("inserted_window_dims", (2, 1), "sorted"),
        ("inserted_window_dims", (1, 1), "unique"),
        ("inserted_window_dims", (3,), r"in \[0, 3\)"),
        ("inserted_window_dims", (0,), "disjoint"),
        ("scatter_dims_to_operand_dims", (1, 1), "unique"),
        ("scatter_dims_to_operand_dims", (0,), "disjoint"),
        ("scatter_dims_to_operand_dims", (3,), r"in \[0, 3\)"),
        ("operand_batching_dims", (2, 0), "sorted"),
        ("operand_batching_dims", (3,), r"in \[0, 3\)"),
        ("indices_batching_dims", (), "length of operand_batching_dims"),
        ("indices_batching_dims", (0, 0), "unique"),
        ("indices_batching_dims", (2,), "not hold index_vector_dim"),
        ("index_vector_dim", -2, "from 0 to the rank"),
    ],
)
def test_a_broken_rule_names_its_field(field, value, rule):
    with pytest.raises(ValueError, match=f"^{field} .*must .*{rule}.*; got "):
        dataclasses.replace(BATCHED, **{field: value})


@pytest.mark.parametrize("value", [1, "1", {1}, (1.0,), (True,), None])
def test_dimensions_must_be_a_sequence_of_integers(value):
    with pytest.raises(TypeError, match="update_window_dims must be"):
        Dims(value, (0,), (0,), 1)


def test_equal_numbers_select_one_function():
    same = Dims([2], np.array([1]), range(1, 2), np.int32(2), [np.int64(0)], (0,))
    assert {same} == {BATCHED}
    assert sf.xla_scatter.function(dims=same, reduction="sum") is sf.xla_scatter.function(
        dims=BATCHED, reduction="add"
    )
    assert (
        sf.xla_scatter.function(dims=BATCHED).name != sf.xla_scatter.function(dims=Dims((), (), (), 0)).name
    )


def test_wrong_options():
    with pytest.raises(TypeError, match=r"dims must be a ScatterDims .*from_jax"):
        sf.xla_scatter.function(dims=((1,), (0,), (0,), 1))
    with pytest.raises(ValueError, match="mode must be one of drop, clip; got 'wrap'"):
        sf.xla_scatter.function(dims=BATCHED, mode="wrap")
    with pytest.raises(TypeError, match=r"must be a jax\.lax\.ScatterDimensionNumbers"):
        Dims.from_jax(BATCHED)


MISFITS = [
    (
        {"indices": (2, 5, 2)},
        "scatter_dims_to_operand_dims must have the length of an index vector, which is 2",
    ),
    (
        {"indices": (1, 5, 1), "updates": (1, 5, 3)},
        r"dimension 0 \(indices_batching_dims\) the size of operand",
    ),
    ({"updates": (5, 2, 3)}, r"the shape of indices without index_vector_dim, \[2, 5\]; got \[5, 2, 3\]"),
    (
        {"updates": (2, 5, 6)},
        r"no larger in dimension 2 \(update_window_dims\) than operand in dimension 2, 3",
    ),
]
WRONG_RANKS = [
    ({"operand": (2, 4, 3, 1)}, "operand must have rank 3"),
    ({"indices": (2,)}, "index_vector_dim must be a dimension of indices or their rank, 1; got 2"),
    ({"updates": (2, 5, 3, 1)}, "updates must have rank 3"),
]


@pytest.mark.parametrize(("shapes", "message"), MISFITS + WRONG_RANKS)
def test_shapes_are_refused_at_the_call_and_at_export(shapes, message):
    arrays = zeros(FITTING | shapes)
    with pytest.raises(ValueError, match=message):
        sf.xla_scatter(*arrays, dims=BATCHED)
    with pytest.raises(ValueError, match=message):
        sf.to_model(sf.xla_scatter.function(dims=BATCHED), *arrays)


@pytest.mark.parametrize(
    ("dims", "shapes", "message"),
    [
        (Dims((3,), (0,), (0,), 1), [(4, 3), (5,), (5, 3)], r"update_window_dims must be in \[0, 2\)"),
        (Dims((), (1,), (1,), -1, (0,), (1,)), [(1, 3), (5, 1), (5,)], "not hold index_vector_dim, 1"),
        (
            Dims((), (1,), (1,), 1, (0,), (2,)),
            [(5, 3), (5, 1), (5,)],
            r"indices_batching_dims must be in \[0, 2\)",
        ),
        (Dims((), (0,), (0,), -1), [(3,), (), ()], "index_vector_dim must be a dimension of indices"),
    ],
)
def test_dimensions_beyond_a_rank(dims, shapes, message):
    with pytest.raises(ValueError, match=message):
        sf.xla_scatter(*zeros(dict(enumerate(shapes))), dims=dims)


def test_a_script_is_refused_once_its_shapes_are_known():
    def forward(x: FLOAT["B", "N", 3], i: INT64["B", "E", 1], u: FLOAT["B", "E", 4]):
        return sf.xla_scatter(x, i, u, dims=BATCHED)

    with pytest.raises(ValueError, match="updates must be no larger"):
        sf.to_model(sf.script()(forward))


def test_what_symbolic_shapes_hide_fails_the_run():
    run = runner(sf.to_model(sf.xla_scatter.function(dims=BATCHED), *symbolic(*zeros(FITTING))))
    for shapes, _ in MISFITS:
        with pytest.raises(Exception, match="have_shapes_that_fit_dims"):
            run(*zeros(FITTING | shapes))


@pytest.mark.parametrize(
    ("update", "starts", "error", "message"),
    [
        ([[1, 2, 3]], [0, 0], ValueError, r"update must be no larger than operand, \[2, 2\]; got \[1, 3\]"),
        ([1], [0, 0], ValueError, "update must have the rank of operand, 2"),
        (
            [[1]],
            [0],
            ValueError,
            r"starts must have one entry for each dimension of operand, \[2\]; got \[1\]",
        ),
        ([[1]], [0.0, 0.0], TypeError, "starts must have an integer type"),
    ],
)
def test_dynamic_update_slice_refuses(update, starts, error, message):
    with pytest.raises(error, match=message):
        sf.dynamic_update_slice(np.zeros((2, 2)), update, starts)


def test_dynamic_update_slice_fails_the_run():
    run = runner(
        sf.to_model(sf.dynamic_update_slice.function(), INT64["A", "B"], INT64["C", "D"], INT64["R"])
    )
    with pytest.raises(Exception, match="update_is_no_larger_than_operand"):
        run([[0, 0], [0, 0]], [[1, 2, 3]], [0, 0])
    for starts in [], [1], [0, 0, 0]:
        with pytest.raises(Exception, match="starts_fit_the_rank"):
            run([[0, 0], [0, 0]], [[1]], np.array(starts, np.int64))
