"""Refuse a scatter's arguments as soon as they are known not to fit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
import onnxscript

from scatterfuncs.analysis.element_types import infer_element_types
from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import Shape, check_shape, differ, shape_text
from scatterfuncs.functions.options import one_of
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.functions.xla.axes import Axes
from scatterfuncs.functions.xla.dims import LAST, ScatterDims
from scatterfuncs.graph.linking import AnyFunction, link


def parse_dims(name: str, value: Any) -> ScatterDims:
    if not isinstance(value, ScatterDims):
        raise TypeError(f"{name} must be a ScatterDims (ScatterDims.from_jax converts JAX's); got {value!r}")
    return value


def parse_reduction(name: str, value: Any) -> str | AnyFunction:
    if not isinstance(value, onnxscript.OnnxFunction):
        if callable(value):
            raise TypeError(f"{name} must be a word, or a function decorated with @script(); got {value!r}")
        return one_of(*REDUCTIONS)(name, value)
    body = value.function_ir
    if len(body.inputs) != 2 * len(body.outputs):
        raise ValueError(
            f"{name} must take two tensors for each that it returns; got {value.name}, which takes "
            f"{len(body.inputs)} and returns {len(body.outputs)}"
        )
    for attribute in body.attributes.values():
        if attribute.value is None:
            raise ValueError(
                f"{name} must take tensors alone; got {value.name}, whose {attribute.name} has no default"
            )
    return value


def check_counts(operand: Any, updates: Any, reduction: str | AnyFunction) -> None:
    """`operand` and `updates` are layouts: a flag, or a tuple of flags."""
    for name, layout in (("operand", operand), ("updates", updates)):
        if isinstance(layout, tuple) and not (layout and all(layout)):
            got = "None among them" if layout else "none"
            raise ValueError(f"{name} must be one or more tensors; got {got}")
    if _count_text(operand) != _count_text(updates):
        raise ValueError(f"updates must be {_count_text(operand)}, as operand is; got {_count_text(updates)}")
    if not isinstance(reduction, str) and len(reduction.function_ir.outputs) != len(listed([operand])):
        raise ValueError(
            f"reduction must return one tensor for each operand, {len(listed([operand]))}; "
            f"got {reduction.name}, which returns {len(reduction.function_ir.outputs)}"
        )


def listed(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The tensors among `arguments`, each of which is one tensor or a sequence."""
    return tuple(item for one in arguments for item in (one if isinstance(one, tuple | list) else (one,)))


def check_scatter(
    operand: Any, indices: Spec, updates: Any, dims: ScatterDims, reduction: str | AnyFunction
) -> None:
    operands = listed([operand])
    sizes, given = _common_shape("operand", operands), _common_shape("updates", listed([updates]))
    if sizes is not None and len(sizes) != dims.operand_rank:
        raise ValueError(
            f"operand must have rank {dims.operand_rank}, the total length of update_window_dims, "
            f"inserted_window_dims and operand_batching_dims; got {shape_text(sizes)}"
        )
    counts = None if indices.shape is None else _window_counts(indices.shape, sizes, dims)
    if given is not None:
        _check_updates(given, counts, sizes, dims)
    dtypes = tuple(spec.dtype for spec in operands)
    if not isinstance(reduction, str) and None not in dtypes:
        _check_combiner_types(reduction, dtypes)


def check_slice(operand: Spec, update: Spec, starts: Spec) -> None:
    rank = update.rank if operand.rank is None else operand.rank
    check_shape("starts", starts, [rank], "one entry for each dimension of operand")
    if operand.shape is None or update.shape is None:
        return
    if update.rank != rank:
        raise ValueError(f"update must have the rank of operand, {rank}; got {shape_text(update.shape)}")
    if any(map(_exceeds, update.shape, operand.shape)):
        raise ValueError(
            f"update must be no larger than operand, {shape_text(operand.shape)}; got {shape_text(update.shape)}"
        )


def _count_text(layout: Any) -> str:
    return f"a sequence of {len(layout)}" if isinstance(layout, tuple) else "one tensor"


def _exceeds(size: int | None, limit: int | None) -> bool:
    return size is not None and limit is not None and size > limit


def _common_shape(name: str, specs: Sequence[Spec]) -> Shape | None:
    """All that is known of the one shape that `specs` must have."""
    shape: Shape | None = None
    for position, spec in enumerate(specs):
        check_shape(f"{name}[{position}]", spec, shape, "the shape of those before it")
        if spec.shape is not None:
            shape = [a if b is None else b for a, b in zip(shape or spec.shape, spec.shape, strict=True)]
    return shape


def _window_counts(shape: Shape, sizes: Shape | None, dims: ScatterDims) -> Shape:
    """Check the `shape` of the indices, and give it without the index vectors' dimension."""
    axis = len(shape) - 1 if dims.index_vector_dim == LAST else dims.index_vector_dim
    if not 0 <= axis <= len(shape):
        raise ValueError(
            f"index_vector_dim must be a dimension of indices or their rank, {len(shape)}; "
            f"got {dims.index_vector_dim}"
        )
    depth = [*shape, 1][axis]
    if depth not in (None, len(dims.scatter_dims_to_operand_dims)):
        raise ValueError(
            f"scatter_dims_to_operand_dims must have the length of an index vector, which is {depth} for indices "
            f"{shape_text(shape)} and index_vector_dim {axis}; got {dims.scatter_dims_to_operand_dims}"
        )
    for ours, theirs in zip(dims.indices_batching_dims, dims.operand_batching_dims, strict=True):
        if ours >= len(shape) or ours == axis:
            raise ValueError(
                f"indices_batching_dims must be in [0, {len(shape)}), the dimensions of indices, and not hold "
                f"index_vector_dim, {axis}; got {dims.indices_batching_dims}"
            )
        if sizes is not None and differ([shape[ours]], [sizes[theirs]]):
            raise ValueError(
                f"indices must have in dimension {ours} (indices_batching_dims) the size of operand in dimension "
                f"{theirs} (operand_batching_dims), {sizes[theirs]}; got {shape_text(shape)}"
            )
    return [size for d, size in enumerate(shape) if d != axis]


def _check_updates(shape: Shape, counts: Shape | None, sizes: Shape | None, dims: ScatterDims) -> None:
    axes = Axes(dims)
    if counts is not None and len(shape) != len(counts) + len(axes.windows):
        raise ValueError(
            f"updates must have rank {len(counts) + len(axes.windows)}: {len(axes.windows)} for update_window_dims "
            f"and {len(counts)} for indices without index_vector_dim; got {shape_text(shape)}"
        )
    if axes.named > len(shape):
        raise ValueError(
            f"update_window_dims must be in [0, {len(shape)}), the dimensions of updates; "
            f"got {dims.update_window_dims}"
        )
    outside = [size for d, size in enumerate(shape) if d not in dims.update_window_dims]
    if counts is not None and differ(outside, counts):
        raise ValueError(
            f"updates must have, outside update_window_dims {dims.update_window_dims}, the shape of indices "
            f"without index_vector_dim, {shape_text(counts)}; got {shape_text(shape)}"
        )
    for theirs, ours in axes.windows.items():
        if sizes is not None and _exceeds(shape[ours], sizes[theirs]):
            raise ValueError(
                f"updates must be no larger in dimension {ours} (update_window_dims) than operand in dimension "
                f"{theirs}, {sizes[theirs]}; got {shape_text(shape)}"
            )


@functools.lru_cache(128)
def _check_combiner_types(reduction: AnyFunction, dtypes: tuple[ir.DataType, ...]) -> None:
    model = link(reduction)
    for value, dtype in zip(model.graph.inputs, 2 * dtypes, strict=True):
        _check_type("take", reduction, value.dtype, dtype)
        value.dtype = dtype
    types = infer_element_types(model.graph, opset_imports=model.opset_imports, functions=model.functions)
    for value, dtype in zip(model.graph.outputs, dtypes, strict=True):
        _check_type("return", reduction, types.get(value), dtype)


def _check_type(verb: str, reduction: AnyFunction, found: ir.DataType | None, dtype: ir.DataType) -> None:
    if found not in (None, dtype):
        raise TypeError(
            f"reduction must {verb} the element type of its operand, {Spec(dtype).type_name}; "
            f"got {Spec(found).type_name} in {reduction.name}"
        )
