"""Each aten operator in terms of the PyTorch family."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.functions import torch as family
from scatterfuncs.functions.options import one_of
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.functions.torch.counting import count_bins
from scatterfuncs.functions.torch.elements import scatter_all
from scatterfuncs.functions.torch.flat import put_flat, write_strided
from scatterfuncs.functions.torch.runs import reduce_bags, reduce_runs, repeat_positions
from scatterfuncs.functions.torch.slices import fill_slices, scatter_slices
from scatterfuncs.functions.torch.views import write_position, write_slice
from scatterfuncs.limits import FAR
from scatterfuncs.lowering.targets import target_named
from scatterfuncs.scripting import Tensor, template
from scatterfuncs.torch import grouping
from scatterfuncs.torch.entries import with_splicing
from scatterfuncs.torch.rows import gathered, is_positions, row_index, scatter_gathered
from scatterfuncs.torch.sparse import SparseTranslations
from scatterfuncs.torch.splicing import Splicer, constant, op
from scatterfuncs.torch.tracing import stays_small, traced

_OVERLOADS = {
    "scatter": ("scatter.src", "scatter.reduce", "scatter.value", "scatter.value_reduce"),
    "scatter_add": ("scatter_add.default",),
    "scatter_reduce": ("scatter_reduce.two",),
    "index_add": ("index_add.default",),
    "index_reduce": ("index_reduce.default",),
    "index_copy": ("index_copy.default",),
    "index_fill": ("index_fill.int_Scalar", "index_fill.int_Tensor"),
    "masked_scatter": ("masked_scatter.default",),
    "index_put": (
        "index_put.default",
        "index_put.hacked_twin",
        "_unsafe_index_put.default",
        "_unsafe_index_put.hacked_twin",
    ),
    "slice_scatter": ("slice_scatter.default",),
    "select_scatter": ("select_scatter.default",),
    "diagonal_scatter": ("diagonal_scatter.default",),
    "bincount": ("bincount.default",),
    "segment_reduce": ("segment_reduce.default",),
    "put": ("put.default",),
    "as_strided_scatter": ("as_strided_scatter.default",),
    "embedding_bag": ("embedding_bag.default", "embedding_bag.padding_idx"),
    "embedding_bag_kernel": ("_embedding_bag.default", "_embedding_bag_forward_only.default"),
    "repeat_interleave": ("repeat_interleave.Tensor",),
}
_SPARSE_OVERLOADS = {
    "construct": ("_sparse_coo_tensor_with_dims_and_tensors.default",),
    "same": (
        "_coalesce.default",
        "coalesce.default",
        "_to_sparse_csr.default",
        "to_sparse_csr.default",
        "_to_dense.default",
    ),
    "t": ("t.default",),
    "mm": ("mm.default", "mv.default", "matmul.default", "_sparse_mm.default"),
    "addmm": ("_sparse_addmm.default",),
}
_SCRIPTS = {
    "searchsorted.Tensor": grouping.searchsorted,
    "searchsorted.Scalar": grouping.searchsorted,
    "bucketize.Tensor": grouping.bucketize,
    "argsort.stable": grouping.argsort,
    "sort.stable": grouping.sort,
    "_unique2.default": grouping.unique,
    "unique_dim.default": grouping.unique_dim,
    "unique_consecutive.default": grouping.unique_consecutive,
    "histc.default": grouping.histc,
}


def translation_table(
    *, target: str = "onnxruntime", entries: Mapping[Any, Callable[..., Any]] | None = None
) -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` with which `torch.onnx.export` sends its scatter operators to this library.

    It is a plain dictionary, so you can merge it with your own. If torch_scatter has been imported, this also
    lets torch trace its operators.

    Args:
        target: "onnxruntime", "plain", "native" or "portable", as for `to_model`. For "kernels", `prepare` the
            exported model, since torch's exporter drops functions.
        entries: Your own translations, by operator. They may call variants and scripts, which are built for the
            same target, with onnxscript's operators between them. They replace ours.

    Example:
        >>> import torch
        >>> table = sf.torch.translation_table(target="plain")
        >>> torch.ops.aten.index_add.default in table
        True
        >>> torch.onnx.export(network, inputs, "model.onnx", custom_translation_table=table)  # doctest: +SKIP
    """
    if (chosen := target_named(target)).runs_kernels:
        raise ValueError(
            "target must be one that needs no functions, since torch's exporter drops them; got 'kernels'. "
            "Export with the default, and then use prepare(model, target='kernels') or kernels.session(model)."
        )
    splice = Splicer(chosen)
    import torch

    from scatterfuncs.torch.decompositions import register_decompositions

    register_decompositions()
    methods = {name: functools.partial(splice.script, script) for name, script in _SCRIPTS.items()}
    for translations, names in (
        (_Translations(splice), _OVERLOADS),
        (SparseTranslations(splice), _SPARSE_OVERLOADS),
    ):
        methods |= {name: getattr(translations, method) for method, each in names.items() for name in each}
    table = {
        operator.attrgetter(name)(torch.ops.aten): _as_function(name, method)
        for name, method in methods.items()
    }
    return table | {key: with_splicing(entry, splice) for key, entry in (entries or {}).items()}


def _as_function(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """The exporter sets an attribute on each translation, which a bound method does not allow."""

    def translate(*args: Any, **kwargs: Any) -> Any:
        return method(*args, **kwargs)

    translate.__name__ = name.partition(".")[0]
    return translate


class _Translations:
    """The methods take aten's arguments. A number among them may be a value of the graph, if sizes are dynamic."""

    def __init__(self, splice: Splicer) -> None:
        self._splice = splice

    def scatter(self, input: Any, dim: int, index: Any, src: Any, *, reduce: str = "none") -> Any:
        if not isinstance(src, ir.Value) or len(src.shape or ()) == 0:
            src = self._splice(_filled, _typed(src, input.dtype), index)
        return self.scatter_reduce(input, dim, index, src, "mul" if reduce == "multiply" else reduce)

    def scatter_add(self, input: Any, dim: int, index: Any, src: Any) -> Any:
        return self.scatter_reduce(input, dim, index, src, "add")

    def scatter_reduce(
        self, input: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
    ) -> Any:
        if len(input.shape) > 1 and (vector := row_index(input, dim, index, src)) is not None:
            return self.index_reduce(input, dim, vector, src, reduce, include_self=include_self)
        options: dict[str, Any] = {"dim": dim, "reduction": _reduction(reduce), "include_self": include_self}
        whole = (
            len(index.shape) == len(input.shape) > 0
            and list(index.shape) == list(src.shape)
            and 0 not in index.shape
        )
        return self._splice(scatter_all if whole else family.scatter_reduce, input, index, src, **options)

    def index_reduce(
        self, input: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
    ) -> Any:
        return self._slices(
            input, dim, index, source, reduction=_reduction(reduce), include_self=include_self
        )

    def index_add(self, input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
        if isinstance(alpha, ir.Value):
            source, alpha = self._splice(_scaled, source, _typed(alpha, input.dtype)), 1
        elif not input.dtype.is_floating_point():
            alpha = int(_converted(alpha, input.dtype))
        return self._slices(input, dim, index, source, reduction="add", alpha=alpha)

    def index_copy(self, input: Any, dim: int, index: Any, source: Any) -> Any:
        return self._slices(input, dim, index, source, reduction="none")

    def _slices(self, input: Any, dim: int, index: Any, source: Any, **options: Any) -> Any:
        options["small"] = stays_small(source)
        if len(input.shape) > 1 and options["reduction"] != "none":
            table, picks = gathered(source, dim)
            if picks is not None:
                return self._splice(scatter_gathered, input, index, table, picks, index=index, **options)
        if len(input.shape) > 0 and is_positions(index) and options.get("alpha", 1) == 1:
            options.pop("alpha", None)
            return self._splice(scatter_rows, input, index, source, index=index, axis=dim, **options)
        return self._splice(scatter_slices, input, index, source, index=index, dim=dim, **options)

    def index_fill(self, input: Any, dim: int, index: Any, value: Any) -> Any:
        return self._splice(fill_slices, input, index, _typed(value, input.dtype), dim=dim)

    def masked_scatter(self, input: Any, mask: Any, source: Any) -> Any:
        return self._splice(family.masked_scatter, input, _typed(mask, ir.DataType.BOOL), source)

    def index_put(self, input: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
        # torch reads uint8 as a mask.
        entries = tuple(
            _typed(index, ir.DataType.BOOL)
            if index is not None and index.dtype == ir.DataType.UINT8
            else index
            for index in indices
        )
        values = _typed(values, input.dtype)
        return self._splice(
            family.index_put, input, entries, values, small=stays_small(values), accumulate=bool(accumulate)
        )

    def put(self, input: Any, index: Any, source: Any, accumulate: bool = False) -> Any:
        return self._splice(put_flat, input, index, source, accumulate=bool(accumulate))

    def as_strided_scatter(
        self, input: Any, src: Any, size: Any, stride: Sequence[Any], storage_offset: Any = None
    ) -> Any:
        # The strides address memory, of which ONNX knows only the row-major order.
        tensor = traced(input)
        if not tensor.is_contiguous() or tensor.storage_offset():
            raise ValueError(
                "the input of as_strided_scatter must be contiguous from the start of its storage; "
                f"got the strides {tensor.stride()} and the offset {tensor.storage_offset()}"
            )
        offset, strides = (
            _vector(0 if storage_offset is None else storage_offset),
            tuple(map(_vector, stride)),
        )
        return self._splice(write_strided, input, _typed(src, input.dtype), offset, strides or None)

    def slice_scatter(
        self, input: Any, src: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
    ) -> Any:
        bounds = [_vector(0 if start is None else start), _vector(FAR if end is None else end)]
        bounds += [] if isinstance(step, int) and step == 1 else [_vector(step)]
        return self._splice(write_slice, input, _typed(src, input.dtype), *bounds, dim=dim)

    def select_scatter(self, input: Any, src: Any, dim: int, index: Any) -> Any:
        return self._splice(write_position, input, _typed(src, input.dtype), _vector(index), dim=dim)

    def diagonal_scatter(self, input: Any, src: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
        options: dict[str, Any] = {"offset": offset, "dim1": dim1, "dim2": dim2}
        return self._splice(family.diagonal_scatter, input, _typed(src, input.dtype), **options)

    def bincount(self, input: Any, weights: Any = None, minlength: Any = 0) -> Any:
        if weights is not None and weights.dtype != ir.DataType.FLOAT:
            weights = _typed(weights, ir.DataType.DOUBLE)
        return self._splice(count_bins, input, _vector(minlength), weights)

    def segment_reduce(
        self,
        data: Any,
        reduce: str,
        *,
        lengths: Any = None,
        indices: Any = None,
        offsets: Any = None,
        axis: int = 0,
        unsafe: bool = False,
        initial: Any = None,
    ) -> Any:
        bounds = lengths if offsets is None else offsets
        if bounds is None:
            raise ValueError("segment_reduce must be given lengths or offsets; got neither")
        start = None if initial is None else _typed(initial, data.dtype)
        options: dict[str, Any] = {"reduction": _reduction(reduce), "axis": axis, "lengths": offsets is None}
        return self._splice(reduce_runs, data, bounds, start, unsafe=bool(unsafe), **options)

    def embedding_bag(
        self,
        weight: Any,
        indices: Any,
        offsets: Any,
        scale_grad_by_freq: bool = False,
        mode: int = 0,
        sparse: bool = False,
        per_sample_weights: Any = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Any:
        """Without its other three results, which serve the backward pass and differ from device to device."""
        options: dict[str, Any] = {
            "reduction": ("add", "mean", "max")[mode],
            "last_offset": bool(include_last_offset),
            "padding": padding_idx,
        }
        return (self._splice(reduce_bags, weight, indices, offsets, per_sample_weights, **options),)

    def embedding_bag_kernel(self, *args: Any, **kwargs: Any) -> Any:
        """Here a `padding_idx` of -1 is not the last row, but none."""
        padding = kwargs.pop("padding_idx", args[8] if len(args) > 8 else -1)
        kwargs["padding_idx"] = None if padding < 0 else padding
        return self.embedding_bag(*args[:8], **kwargs)

    def repeat_interleave(self, repeats: Any, *, output_size: Any = None) -> Any:
        return self._splice(repeat_positions, repeats, None if output_size is None else _vector(output_size))


@template
def _filled(value: Tensor, like: Tensor) -> Tensor:
    return op.Expand(value, op.Shape(like))


@template
def _scaled(x: Tensor, factor: Tensor) -> Tensor:
    return x * factor


def _reduction(word: str) -> str:
    return one_of(*REDUCTIONS)("reduce", word)


def _converted(number: float, dtype: ir.DataType) -> Any:
    """A number as torch converts it: an integer type cuts off the fraction and wraps round."""
    with np.errstate(over="ignore"):
        return np.array(int(number) if dtype.is_integer() else number).astype(dtype.numpy())


def _typed(value: Any, dtype: ir.DataType) -> Any:
    """A number or a value of the graph, as a value of `dtype`."""
    if not isinstance(value, ir.Value):
        return constant(_converted(value, dtype))
    if value.dtype == dtype:
        return value
    result = op.Cast(value, to=dtype)
    result.dtype, result.shape = dtype, value.shape
    return result


def _vector(size: Any) -> Any:
    """A fixed or symbolic size as an int64 vector of one element."""
    if not isinstance(size, ir.Value):
        return constant(np.array([size], np.int64))
    result = op.Reshape(_typed(size, ir.DataType.INT64), [1])
    result.dtype, result.shape = ir.DataType.INT64, ir.Shape([1])
    return result
