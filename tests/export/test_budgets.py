"""How many operators each variant exports: other than Constant, inlined, subgraphs included, in float32."""

import numpy as np
import onnx_ir as ir
import pytest
from onnxscript import BOOL, FLOAT, INT64

import scatterfuncs as sf
from scatterfuncs.lowering.onnxruntime import missing_kernels
from tests.support import runner

CONTROL_FLOW = {"If", "Loop", "Scan", "NonZero", "Unique", "Compress"}
SIZES = {"N": 8, "F": 4, "E": 3, "B": 2, "H": 5}

# Fixed and small; symbolic for `plain` and `native`; symbolic for the default target.
BARE, REDUCING, STATISTIC, WRITING = (4, 15, 250), (24, 40, 350), (50, 70, 600), (16, 35, 50)
GPU_GUARD = 3  # what `plain` may add, so that no index is negative

DATA, INDEX, ROWS, WIDE = (FLOAT, "N", "F"), (INT64, "E"), (FLOAT, "E", "F"), (INT64, "E", "F")
SEGMENTS = ROWS, INDEX, (INT64,)
CACHE = (FLOAT, "B", "H", "N", "F"), (FLOAT, "B", "H", "E", "F"), (INT64, "B")
CALLS = [
    *(
        (
            variant,
            {"reduction": reduction},
            tensors,
            BARE if reduction in ("none", "add", "mul") else REDUCING,
        )
        for reduction in ("none", "add", "mul", "max", "min", "mean")
        for variant, tensors in (
            (sf.scatter_nd, (DATA, (INT64, "E", 1), ROWS)),
            (sf.scatter_nd, ((FLOAT, "N", "F", "H"), (INT64, "E", 1), (FLOAT, "E", "F", "H"))),
            (sf.scatter_nd, (DATA, (INT64, "E", 2), (FLOAT, "E"))),
            (sf.scatter_elements, (DATA, WIDE, ROWS)),
        )
    ),
    *(
        (sf.segment_reduce, {"reduction": r}, SEGMENTS, REDUCING)
        for r in ("none", "add", "mul", "max", "min", "mean")
    ),
    *((sf.segment_reduce, {"reduction": r}, SEGMENTS, STATISTIC) for r in ("var", "std", "logsumexp")),
    *((v, {}, SEGMENTS, STATISTIC) for v in (sf.segment_softmax, sf.segment_log_softmax)),
    *((v, {}, SEGMENTS, STATISTIC) for v in (sf.segment_argmax, sf.segment_argmin)),
    (sf.segment_csr, {}, (ROWS, (INT64, "N")), REDUCING),
    *((sf.tensor_scatter, {"mode": mode}, CACHE, WRITING) for mode in ("linear", "circular")),
    (sf.index_copy, {"dim": 0}, (DATA, INDEX, ROWS), WRITING),
    (sf.index_fill, {"dim": 0, "value": 1}, (DATA, INDEX), WRITING),
    (sf.slice_scatter, {"start": 1, "end": 4}, (DATA, ROWS), WRITING),
    (sf.slice_scatter, {"step": 3}, (DATA, ROWS), WRITING),
    (sf.select_scatter, {"dim": 0, "index": 1}, (DATA, (FLOAT, "F")), WRITING),
    (sf.diagonal_scatter, {}, (DATA, (FLOAT, "F")), WRITING),
    (sf.masked_scatter, {}, (DATA, (BOOL, "N", "F"), ROWS), WRITING),
    (sf.index_put, {"indices": 1}, (DATA, INDEX, ROWS), WRITING),
    (sf.index_put, {"indices": 2, "accumulate": True}, (DATA, INDEX, INDEX, (FLOAT, "E")), WRITING),
    (sf.bincount, {}, (INDEX,), WRITING),
    (sf.dynamic_update_slice, {}, (DATA, ROWS, (INT64, 2)), (16, 45, 50)),
    (sf.index_add, {"dim": 0}, (DATA, INDEX, ROWS), REDUCING),
    (sf.index_reduce, {"dim": 0, "reduction": "max", "include_self": False}, (DATA, INDEX, ROWS), REDUCING),
    (sf.scatter_reduce, {"dim": 0, "reduction": "mean"}, (DATA, WIDE, ROWS), REDUCING),
    (
        sf.xla_scatter,
        {"dims": sf.ScatterDims((1,), (0,), (0,), 1), "reduction": "add"},
        (DATA, INDEX, ROWS),
        REDUCING,
    ),
    (sf.full_like, {"value": 0.1}, (DATA,), BARE),
    (sf.identity_like, {"reduction": "max"}, (DATA,), BARE),
]


@pytest.fixture(autouse=True)
def _without_the_workaround_for_old_runtimes(monkeypatch):
    monkeypatch.setattr(missing_kernels, "orders_int64", lambda: True)


def operators(variant, options, tensors, target, sizes):
    types = [kind[tuple(sizes.get(d, d) for d in dims)] if dims else kind for kind, *dims in tensors]
    model = sf.to_model(variant.function(**options), *types, target=target, inline=True)
    return [node.op_type for node in ir.from_proto(model).graph.all_nodes() if node.op_type != "Constant"]


@pytest.mark.parametrize("target", ["onnxruntime", "plain", "native"])
@pytest.mark.parametrize(
    ("variant", "options", "tensors", "budget"),
    [pytest.param(*call, id=f"{call[0].name}-{'-'.join(map(str, call[1].values()))[:20]}") for call in CALLS],
)
def test_budget(variant, options, tensors, budget, target):
    fixed, symbolic = (operators(variant, options, tensors, target, sizes) for sizes in (SIZES, {}))
    budget = [most + GPU_GUARD * (target == "plain") for most in budget]
    is_bare = (variant, target) == (sf.scatter_nd, "native") and budget == list(BARE)
    assert len(fixed) <= (1 if is_bare else budget[0])
    assert len(symbolic) <= budget[2 if target == "onnxruntime" else 1]
    assert not CONTROL_FLOW & {*fixed, *([] if target == "onnxruntime" else symbolic)}


@pytest.mark.parametrize(
    ("sizes", "branches", "sorts"),
    [({"F": 4}, 0, False), ({"N": 1000, "E": 50_000, "F": 64}, 0, True), ({"F": 64}, 1, True), ({}, 1, True)],
)
def test_the_default_target_chooses_at_export_where_it_can(sizes, branches, sorts):
    found = operators(
        sf.scatter_nd, {"reduction": "add"}, (DATA, (INT64, "E", 1), ROWS), "onnxruntime", sizes
    )
    assert (found.count("If"), "TopK" in found) == (branches, sorts)


def test_a_small_inlined_scatter_is_what_one_would_write_by_hand():
    found = operators(
        sf.scatter_nd, {"reduction": "add"}, (DATA, (INT64, "E", 1), ROWS), "onnxruntime", SIZES
    )
    assert found == ["Expand", "ScatterElements"]


def test_many_like_calls_are_all_inlined():
    @sf.script()
    def repeated(x, index):
        for rows in [x] * 70:
            x = sf.scatter_nd(x, index, rows, reduction="add")
        return x

    model = sf.to_model(repeated, FLOAT["N"], INT64["N", 1], inline=True)
    assert not model.functions
    assert runner(model)(np.float32([1, 2]), np.array([[0], [0]])).tolist() == [211, 2]
