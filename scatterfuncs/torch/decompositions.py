"""torch_scatter's compiled operators and the CSR constructor, in terms of operators that the table translates.

A tracer enters their C++ and fails there, before any table is read. Their schemas also say `int` for `dim_size`, so
the dispatcher would fix a symbolic size before any kernel of ours saw it. During `torch.export` they are therefore
replaced where Python calls them. At any other time they run the C++.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch._export.non_strict_utils


class _DecomposedInExport(torch._ops.OpOverloadPacket):  # type: ignore[misc]
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_exporting():
            return _decompositions()[self.__name__](*args, **kwargs)
        return super().__call__(*args, **kwargs)


def register_decompositions() -> None:
    """Those of torch_scatter are registered only if it has been imported."""
    _redirect_csr_in_export()
    for name in _decompositions():
        if (packet := getattr(torch.ops.torch_scatter, name, None)) is not None:
            packet.__class__ = _DecomposedInExport


@functools.cache
def _redirect_csr_in_export() -> None:
    """torch has no public hook for this. It enters this mode only to export, so no other code is affected."""
    mode = torch._export.non_strict_utils._NonStrictTorchFunctionHandler
    override = mode._override

    def redirect(self: Any, function: Any, args: Any, kwargs: Any) -> Any:
        return override(self, _csr_as_coo if function is torch.sparse_csr_tensor else function, args, kwargs)

    mode._override = redirect


def _csr_as_coo(crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any) -> Any:
    """The matrix of `torch.sparse_csr_tensor`, which a tracer cannot enter."""
    if size is None:
        raise ValueError("size must be given to export a sparse_csr_tensor; got None")
    pointers, columns = torch.as_tensor(crow_indices).long(), torch.as_tensor(col_indices).long()
    rows = torch.repeat_interleave(pointers.diff(), output_size=columns.shape[0])
    return torch.sparse_coo_tensor(torch.stack([rows, columns]), values, size, **options)


def _decompositions() -> dict[str, Callable[..., Any]]:
    found: dict[str, Callable[..., Any]] = {"gather_coo": _gather_coo, "gather_csr": _gather_csr}
    for reduce in ("sum", "mean", "min", "max"):
        found[f"segment_{reduce}_coo"] = functools.partial(_segment_coo, reduce)
        found[f"segment_{reduce}_csr"] = functools.partial(_segment_csr, reduce)
    for reduce in ("mul", "min", "max"):  # the others are Python already
        found[f"scatter_{reduce}"] = functools.partial(_scatter, reduce)
    return found


def _scatter(reduce: str, src: Any, index: Any, dim: int, out: Any = None, dim_size: Any = None) -> Any:
    dim %= src.dim()
    if out is None and dim_size is None:
        dim_size = _size(torch.cat([index.flatten() + 1, index.new_zeros(1)]).max())
    start = _blank(reduce, src, dim, dim_size) if out is None else out
    if reduce in ("min", "max"):
        result, positions = _extremes(reduce, start, src, index, dim)
        if out is None:
            result = _zero_blanks(reduce, result)
        return _written(out, result), positions
    if reduce == "mul":
        return _written(out, start.scatter_reduce(dim, _broadcast(index, src, dim), src, "prod"))
    result = start.scatter_add(dim, _broadcast(index, src, dim), src)
    return _written(out, _mean(result, index, dim) if reduce == "mean" else result)


def _segment_coo(reduce: str, src: Any, index: Any, out: Any = None, dim_size: Any = None) -> Any:
    return _scatter(reduce, src, index.expand(src.shape[: index.dim()]), index.dim() - 1, out, dim_size)


def _segment_csr(reduce: str, src: Any, indptr: Any, out: Any = None) -> Any:
    dim, count = indptr.dim() - 1, indptr.shape[-1]
    ids = _ids(indptr, src.shape[dim])
    results = _scatter(reduce, src, ids, dim, None, count + 1)
    inner = (*[slice(None)] * dim, slice(1, -1))
    if reduce in ("min", "max"):
        return _written(out, results[0][inner]), results[1][inner]
    return _written(out, results[inner])


def _gather_coo(src: Any, index: Any, out: Any = None) -> Any:
    return _written(out, _gather(src, index, index.dim() - 1))


def _gather_csr(src: Any, indptr: Any, out: Any = None) -> Any:
    dim = indptr.dim() - 1
    length = _size(torch.cat([indptr.new_zeros(1), indptr.flatten()])[-1]) if out is None else out.shape[dim]
    ids, spare = _ids(indptr, length), _blank("sum", src, dim, 1)
    result = _gather(torch.cat([spare, src, spare], dim), ids, dim)
    if out is None:
        return result
    return out.copy_(torch.where(_aligned((ids > 0) & (ids < indptr.shape[-1]), out, dim), result, out))


def _ids(indptr: Any, length: Any) -> Any:
    """For each position, the number of pointers at or before it: the first and last ids are outside every segment."""
    marks = indptr.new_zeros(*indptr.shape[:-1], length + 1).scatter_add(-1, indptr, torch.ones_like(indptr))
    return marks.cumsum(-1).narrow(-1, 0, length)


def _extremes(reduce: str, start: Any, src: Any, index: Any, dim: int) -> tuple[Any, Any]:
    """As in torch_scatter, a value counts only if it beats the one before it. So NaN never does."""
    if src.is_floating_point():
        src = src.masked_fill(src.isnan(), torch.inf if reduce == "min" else -torch.inf)
    wide, length = _broadcast(index, src, dim), src.shape[dim]
    result = start.scatter_reduce(dim, wide, src, f"a{reduce}")
    numbers = _aligned(torch.arange(length, device=src.device), src, dim)
    candidates = torch.where(src == _gather(result, index, dim), numbers, length)
    positions = torch.full_like(result, length, dtype=torch.int64).scatter_reduce(
        dim, wide, candidates, "amin"
    )
    return result, torch.where(result == start, length, positions)


def _mean(sums: Any, index: Any, dim: int) -> Any:
    counts = index.new_zeros(*index.shape[:-1], sums.shape[dim]).scatter_add(
        -1, index, torch.ones_like(index)
    )
    counts = _aligned(counts.clamp(min=1), sums, dim)
    if sums.is_floating_point():
        return (sums / counts.to(torch.promote_types(sums.dtype, torch.float32))).to(sums.dtype)
    return ((sums.long() - sums.long().fmod(counts)) // counts).to(sums.dtype)  # C++ rounds towards zero


def _identity(reduce: str, dtype: Any) -> Any:
    limits = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
    return {"mul": 1, "min": limits.max, "max": limits.min}.get(reduce, 0)


def _blank(reduce: str, src: Any, dim: int, size: Any) -> Any:
    return src.new_full((*src.shape[:dim], size, *src.shape[dim + 1 :]), _identity(reduce, src.dtype))


def _zero_blanks(reduce: str, result: Any) -> Any:
    return result.masked_fill(result == result.new_full((), _identity(reduce, result.dtype)), 0)


def _gather(table: Any, index: Any, dim: int) -> Any:
    if index.dim() == 1:
        return table.index_select(dim, index)
    index = _aligned(index, table, dim)
    return table.gather(dim, index.expand(*table.shape[:dim], -1, *table.shape[dim + 1 :]))


def _aligned(index: Any, x: Any, dim: int) -> Any:
    """`index` with the rank of `x`. A vector lies along `dim`, and any other index along the first dimensions."""
    before = dim if index.dim() == 1 else 0
    return index[(*[None] * before, ..., *[None] * (x.dim() - index.dim() - before))]


def _broadcast(index: Any, x: Any, dim: int) -> Any:
    return _aligned(index, x, dim).expand(x.shape)


def _size(scalar: Any) -> Any:
    size = scalar.item()
    torch._check(size >= 0)
    return size


def _written(out: Any, result: Any) -> Any:
    return result if out is None else out.copy_(result)
