"""Sorts, searches, histograms and sparse products through the table, against torch itself."""

import math

import numpy as np
import pytest

import scatterfuncs as sf
from tests.support import assert_same, runner

torch = pytest.importorskip("torch")

from tests.torch_export.cases import to_numpy, to_torch  # noqa: E402
from tests.torch_export.exporting import Module, export  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

ENTRIES, VALUES, DENSE = np.array([[0, 0, 2], [1, 2, 0]]), np.float32([2, 6, 4]), np.float32([[1], [2], [3]])


def assert_like_torch(function, *calls, **options):
    dynamic = [{0: torch.export.Dim.DYNAMIC}] * len(calls[0]) if len(calls) > 1 else None
    model = export(function, *calls[0], dynamic=dynamic, **options)
    for arrays in calls:
        for actual, wanted in zip(runner(model)(*arrays), function(*map(to_torch, arrays)), strict=True):
            assert_same(actual, to_numpy(wanted))
    return model


def test_what_did_not_export():
    def calls(sequence, values, keys, rows, samples):
        found = torch.searchsorted(sequence, values), torch.argsort(keys, stable=True)
        return *found, torch.unique_consecutive(rows, dim=0), torch.histc(samples, 4)

    arrays = [0, 0, 2], [0, 1, 2, 3], [2, 0, 2, 0], [[1, 2], [1, 2], [3, 4]], np.float32([0, 0.3, 0.35, 1, 2])
    results = runner(export(calls, *map(np.array, arrays)))(*arrays)
    assert [x.tolist() for x in results] == [[0, 2, 2, 3], [1, 3, 0, 2], [[1, 2], [3, 4]], [3, 0, 1, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_options_and_dynamic_sizes(dtype):
    def calls(x):
        ordered, order = torch.sort(x, stable=True, dim=-1)
        return (
            *(ordered, order, *torch.sort(x, stable=True, dim=0, descending=True)),
            torch.searchsorted(ordered, x + 1, right=True, out_int32=True),
            torch.searchsorted(x, x * 0.5, sorter=order),
            torch.searchsorted(ordered[0], 1.5, side="right"),
            torch.bucketize(x, ordered[0]),
            *torch.unique_consecutive(x, return_inverse=True, return_counts=True),
            *torch.unique_consecutive(x > 1, return_inverse=True, return_counts=True, dim=1),
            *torch.unique(x, return_inverse=True, return_counts=True),
            *torch.unique(x > 1, return_inverse=True, dim=0),
            *(torch.histc(x.float(), 3, 1, 2.5), torch.histc(x.float() * 0, 2)),
        )

    rng = np.random.default_rng(0)
    assert_like_torch(calls, *([rng.integers(4, size=(n, 5)).astype(dtype)] for n in (6, 2)))


def test_nan_sorts_last_and_is_never_equal():
    def calls(x):
        return torch.argsort(x, stable=True), torch.argsort(x, stable=True, descending=True), torch.unique(x)

    assert_like_torch(calls, [np.float32([1, math.nan, math.inf, math.nan, 1])])


def assert_is_sparse(model):
    assert {"MatMul", "Gemm"}.isdisjoint(node.op_type for node in model.graph.node)


def test_products_of_a_matrix_that_the_model_builds():
    def products(entries, values, pointers, x):
        coo = torch.sparse_coo_tensor(entries, values, (len(x), len(x)))
        csr = torch.sparse_csr_tensor(pointers, entries[1], values, (3, 3))
        added = torch.sparse.addmm(x, coo, x, beta=2, alpha=3)
        return (
            torch.sparse.mm(coo, x),
            coo.coalesce().t() @ x,
            x.T @ coo,
            csr @ x,
            torch.sparse.mm(csr, x),
            added,
        )

    arrays = ENTRIES, VALUES, np.array([0, 2, 2, 3]), DENSE
    model = assert_like_torch(products, arrays)
    assert runner(model)(*arrays)[0].tolist() == [[22], [0], [4]]
    assert_is_sparse(model)


@pytest.mark.parametrize("layout", ["to_sparse_coo", "to_sparse_csr"])
def test_the_product_of_a_buffer(layout):
    module = Module(lambda x: torch.sparse.mm(module.matrix, x) + module.matrix @ x)
    module.register_buffer("matrix", getattr(torch.sparse_coo_tensor(ENTRIES, VALUES, (3, 3)), layout)())
    table = sf.torch.translation_table()
    model = torch.onnx.export(module.eval(), (to_torch(DENSE),), custom_translation_table=table).model_proto
    assert runner(model)(DENSE).tolist() == [[44], [0], [8]]
    assert_is_sparse(model)


def test_an_entry_may_be_a_numpy_script_with_weights():
    weight = np.arange(200, dtype=np.float32).reshape(2, 100)
    script = sf.script()(lambda x: (x / 2 @ weight).sum(1)[:, None] * x.ndim + x)
    model = export(
        torch.neg, ENTRIES.T.astype(np.float32), entries={torch.ops.aten.neg.default: lambda x: script(x)}
    )
    assert_same(runner(model)(ENTRIES.T.astype(np.float32)), script(ENTRIES.T.astype(np.float32)))


def test_the_table_leaves_torchs_constructor_as_it_was():
    def dense(pointers: torch.Tensor, columns: torch.Tensor, values: torch.Tensor):
        return torch.sparse_csr_tensor(pointers, columns, values, [2, 2]).to_dense()

    sf.torch.translation_table()
    assert torch.sparse_csr_tensor is torch._C._VariableFunctions.sparse_csr_tensor
    result = torch.jit.script(dense)(torch.tensor([0, 1, 1]), torch.tensor([1]), torch.tensor([5.0]))
    assert result.tolist() == [[0, 5], [0, 0]]
