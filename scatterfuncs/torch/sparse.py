"""Sparse matrices in torch's exporter, which ONNX has no type for.

A matrix becomes a dense value that remembers its entries. A product reads the entries alone, so the dense value is
dead code unless something else needs it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from scatterfuncs.numpy.script import script
from scatterfuncs.torch import grouping
from scatterfuncs.torch.splicing import Splicer, constant, op
from scatterfuncs.torch.tracing import sparse_buffer

_ENTRIES = "scatterfuncs.entries"


@dataclasses.dataclass(frozen=True)
class _Entries:
    rows: Any
    columns: Any
    values: Any
    shape: Sequence[Any]

    def transposed(self) -> _Entries:
        return _Entries(self.columns, self.rows, self.values, self.shape[::-1])


def _entries(matrix: Any) -> _Entries | None:
    """Those of a matrix that was built in the model, or that is one of its buffers. None for a dense one."""
    if _ENTRIES not in matrix.meta and (tensor := sparse_buffer(matrix)) is not None:
        coo = tensor.detach().cpu().to_sparse_coo().coalesce()
        rows, columns = map(constant, coo.indices().numpy())
        values = constant(coo.values().double().numpy().astype(matrix.dtype.numpy()))
        matrix.meta[_ENTRIES] = _Entries(rows, columns, values, tuple(coo.shape))
    return matrix.meta.get(_ENTRIES)  # type: ignore[no-any-return]


_rows_and_columns = script()(lambda indices: (indices[0], indices[1]))
_transposed = script()(lambda x: x.T)


@script()
def _scaled_sum(x: Any, product: Any, beta: float, alpha: float) -> Any:
    product = product if alpha == 1 else alpha * product
    return product + beta * x if beta else product


class SparseTranslations:
    """The methods take aten's arguments."""

    def __init__(self, splice: Splicer) -> None:
        self._script = splice.script

    def construct(
        self, sparse_dim: int, dense_dim: int, size: Sequence[Any], indices: Any, values: Any, **_: Any
    ) -> Any:
        if (sparse_dim, dense_dim) != (2, 0):
            raise ValueError(
                f"a sparse tensor must be a matrix; got {sparse_dim} sparse and {dense_dim} dense dimensions"
            )
        rows, columns = self._script(_rows_and_columns, indices)
        return self._matrix(_Entries(rows, columns, values, tuple(size)))

    def _matrix(self, entries: _Entries) -> Any:
        matrix = self._script(
            grouping.densified, entries.rows, entries.columns, entries.values, entries.shape
        )
        matrix.meta[_ENTRIES] = entries
        return matrix

    def same(self, matrix: Any, *_: Any, **__: Any) -> Any:
        """A change of layout, or the merging of repeated entries, which a sum does anyway."""
        result = op.Identity(matrix)
        result.meta[_ENTRIES] = _entries(matrix)
        return result

    def t(self, x: Any) -> Any:
        entries = _entries(x)
        return (
            self._matrix(entries.transposed())
            if entries
            else op.Transpose(x, perm=list(range(len(x.shape)))[::-1] or None)
        )

    def mm(self, a: Any, b: Any) -> Any:
        if (entries := _entries(a)) and len(b.shape) <= 2:
            return self._product(entries, b)
        if (entries := _entries(b)) and len(a.shape) <= 2:
            return self._script(
                _transposed, self._product(entries.transposed(), self._script(_transposed, a))
            )
        return op.MatMul(a, b)

    def _product(self, entries: _Entries, dense: Any) -> Any:
        return self._script(
            grouping.sparse_product, entries.rows, entries.columns, entries.values, entries.shape[0], dense
        )

    def addmm(self, input: Any, a: Any, b: Any, *, beta: float = 1, alpha: float = 1) -> Any:
        product = self.mm(a, b)
        product.dtype, product.shape = a.dtype, ir.Shape([a.shape[0], b.shape[1]])
        return self._script(_scaled_sum, input, product, beta, alpha)
