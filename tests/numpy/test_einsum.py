"""`np.einsum` against NumPy, at fixed, symbolic and empty sizes."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.scripting.generated import check, define, exported, needs_numpy_2, operators

pytestmark = needs_numpy_2

EQUATIONS = [
    *["ij,kj->ik", "ij,jk->ki", "ij,ij->i", "ij,ij", "ij,j", "i,ij", "i,j->ji", "ii"],
    *["ii->i", "iji->j", "ij->ji", "ij->", "ij,k->k", ",ij", "bij,bjk->bik", "bij,bj->bi"],
    *[
        "ijk,kjb->bi",
        "ibj,kjb->kbi",
        "ij,jk,kb->ib",
        "i,ij,j",
        "ii,ij->j",
        "Kj,ij",
        "...j,...j->...",
        "...ij,jk",
    ],
    *["i...,i->..."],
]


def operands(dtype, **sizes):
    rng, sizes = np.random.default_rng(0), {"i": 3, "j": 4, "k": 2, "b": 5, "K": 2} | sizes
    terms = [term for equation in EQUATIONS for term in equation.partition("->")[0].split(",")]
    return {
        f"x{term.replace('...', '_')}": rng.integers(
            -3, 4, [sizes[c] for c in term.replace("...", "b")]
        ).astype(dtype)
        for term in terms
    }


@pytest.mark.parametrize(
    ("dtype", "fixed"), [("f4", False), ("i8", False), ("f2", True), ("u1", True), ("?", True)]
)
def test_equations(dtype, fixed):
    others = [] if fixed else [{"i": 0}, {"j": 0}, {"k": 0}, {"b": 0}, {"i": 1, "j": 1}]
    calls = [operands(dtype, **sizes) for sizes in [{}, *others]]
    names = [each.partition("->")[0].replace("...", "_").replace(",", ", x") for each in EQUATIONS]
    cases = [f"np.einsum({each!r}, x{given})" for each, given in zip(EQUATIONS, names, strict=True)]
    function = define(calls[0], [f"return {', '.join(cases)}"])
    model = check(function, *([*call.values()] for call in calls), fixed=fixed)
    assert b"Einsum" not in model.SerializeToString()


@pytest.mark.parametrize("shapes", [[(3, 0), (2, 0)], [(0, 3), (2, 3)], [(3, 1), (2, 4)], [(1, 4), (3, 1)]])
def test_fixed_sizes_that_are_empty_or_broadcast(shapes):
    a, b = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in shapes)
    check(lambda a, b: (np.einsum("ij,kj->ik", a, b), np.einsum("ij,kj->jki", a, b)), [a, b], fixed=True)


def test_lists_options_and_large_integers():
    def function(x, small):
        return (
            np.einsum("ij->", x),
            np.einsum(x, [0, 1], x, [2, 1]),
            np.einsum(x, [..., 30], x[0], [2], [2, ..., 30], optimize="greedy"),
            np.einsum("ij,ij->i", small, small),
            np.einsum("ij->i", small, dtype=np.int64, order="F"),
            np.einsum("ij->i", small, out=np.zeros(len(small), np.int64)),
        )

    check(function, [np.array([[2**53, 1], [3, 1]]), np.full((2, 3), 2**30 + 1, np.int32)])


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("ij,jk->ik", ["MatMul"]),
        ("ij,kj->ki", ["Transpose", "MatMul"]),
        ("ij,ij->i", ["Mul", "ReduceSum"]),
    ],
)
def test_the_graph_is_what_one_would_write(equation, expected):
    x = np.ones((3, 3), np.float32)
    function = define("ab", [f"return np.einsum({equation!r}, a, b)"])
    assert operators(exported(function, x, x, fixed=True)) == expected


@pytest.mark.parametrize(
    "equation", ["ij", "i,ij", "ij,ij->k", "ij,ij->ii", "ii,ij", "ij,ji", "ij,jk", "...j,ij->j", "i1,ij"]
)
def test_what_numpy_refuses_is_refused(equation):
    function, x = define("x", [f"return np.einsum({equation!r}, x, x)"]), np.ones((2, 3))
    with pytest.raises(ValueError):
        function(x)
    with pytest.raises(sf.ScriptError):
        exported(function, x, fixed=True)
