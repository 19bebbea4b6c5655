"""The operators that address a tensor as one row-major vector."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.guards import as_index
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.shapes import count_to
from scatterfuncs.scripting import Tensor, template, template_of_sequences


@template
def put_flat(input: Tensor, index: Tensor, source: Tensor, *, accumulate: bool) -> Tensor:
    """`Tensor.put`: `out.flat[index.flat[i]] = source.flat[i]`, or with `accumulate`, `+=`."""
    data, ids, updates = [op.Reshape(x, [-1]) for x in (input, as_index(index), source)]
    result = scatter_rows(data, ids, updates, axis=0, reduction="add" if accumulate else "none")
    return op.Reshape(result, op.Shape(input), allowzero=1)


@template_of_sequences("strides")
def write_strided(input: Tensor, src: Tensor, offset: Tensor, strides: Tensor = None) -> Tensor:
    """`as_strided_scatter` of a contiguous `input`. `offset` and each stride is an int64 vector of one element."""
    positions = offset
    for axis, stride in enumerate(strides or ()):
        positions = op.Unsqueeze(positions, [-1]) + count_to(op.Shape(src, start=axis, end=axis + 1)) * stride
    return put_flat(input, positions, src, accumulate=False)
