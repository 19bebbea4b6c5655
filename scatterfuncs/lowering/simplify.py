"""A simpler way to a node's result, given the shapes.

- A small result that is known becomes a Constant.
- A vector of sizes is put together from constants and the shapes of the function's inputs.
- A chain of reshapes becomes one Squeeze, Unsqueeze or Reshape, with a constant shape where that will do.
- Expand takes a constant shape where that will do, Concat drops empty operands, and CastLike becomes Cast.

Nodes that repeat another or change nothing never get here: the analysis gives their results an earlier origin.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Protocol

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import SMALL, VIEWS, Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.analysis.sizes import Size, Sizes
from scatterfuncs.graph.nodes import is_operator


class Builder(Protocol):
    """What is needed of `FoldingBuilder`, which calls `simplify` for each node that it adds."""

    inputs: list[ir.Value]
    shapes: Shapes

    def __getattr__(self, name: str) -> Callable[..., ir.Value]: ...
    def __getitem__(self, value: ir.Value | None) -> Fact: ...


def simplify(build: Builder, node: ir.Node, value: ir.Value) -> ir.Value | None:
    """A value that equals the node's output `value`, or None if there is no simpler one."""
    fact = build[value]
    if node.op_type == "Constant" and "value" in node.attributes:  # TVM reads no other form
        return None
    if fact.array is not None and fact.array.size <= SMALL:
        return build.constant(fact.array)
    is_sizes = fact.dtype == ir.DataType.INT64 and fact.rank == 1 and fact.array is None
    if is_sizes and fact.sizes is not None and (found := _size_vector(build, fact.sizes)) is not None:
        return found
    if is_operator(node, "CastLike") and fact.dtype is not None:
        return build.Cast(node.inputs[0], to=int(fact.dtype))
    if fact.shape is None:
        return None
    if is_operator(node, *VIEWS) or (is_operator(node, "Transpose") and _moves_only_ones(build, node)):
        return _reshape(build, node, fact.shape)
    if is_operator(node, "Expand"):
        return _expand(build, node, fact)
    if is_operator(node, "Concat"):
        axis = node.attributes.get_int("axis", 0)
        parts = [part for part in node.inputs if (build[part].shape or ())[axis] != 0]
        return build.Concat(*parts, axis=axis) if 0 < len(parts) < len(node.inputs) else None
    return None


def _size_vector(build: Builder, sizes: Sizes) -> ir.Value | None:
    parts: list[ir.Value | None] = []
    while sizes:
        numbers = list(itertools.takewhile(lambda size: isinstance(size, int), sizes))
        length, tensor, start = max(
            (
                (_common_length(shape[start:], sizes), tensor, start)
                for tensor in build.inputs
                if (shape := build[tensor].shape)
                for start in range(len(shape))
            ),
            key=lambda run: run[0],
            default=(0, None, 0),
        )
        if length > len(numbers):
            end = None if start + length == build[tensor].rank else start + length
            parts.append(build.Shape(tensor, start=start or None, end=end))
        elif numbers:
            parts.append(build.constant(numbers))
        else:
            parts.append(_computed_size(build, sizes[0]))
        sizes = sizes[max(length, len(numbers), 1) :]
    if None in parts:
        return None
    return parts[0] if len(parts) == 1 else build.Concat(*parts, axis=0)


def _common_length(a: Sizes, b: Sizes) -> int:
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))


def _computed_size(build: Builder, size: Size) -> ir.Value | None:
    return build.best(build.shapes.holding(Fact(ir.DataType.INT64, (1,), np.array([size], object))))


def _moves_only_ones(build: Builder, transpose: ir.Node) -> bool:
    shape = build[transpose.inputs[0]].shape or ()
    moved = [axis for axis in transpose.attributes.get_ints("perm", ()) if shape and shape[axis] != 1]
    return bool(shape) and "perm" in transpose.attributes and moved == sorted(moved)


def _reshape(build: Builder, node: ir.Node, shape: Sizes) -> ir.Value | None:
    # A Reshape that may not fit is a check, and stays as it is.
    count, source = build[node.outputs[0]].size, node.inputs[0]
    if source is None or build[source].size != count:
        return None
    while (view := source.producer()) is not None and is_operator(view, *VIEWS):
        if view.inputs[0] is None or build[view.inputs[0]].size != count:
            break
        source = view.inputs[0]
    own = build[source].shape or ()
    if own == shape:
        return source
    operand: Sizes | None
    if operand := _added_ones(own, shape):
        op_type = "Unsqueeze"
    elif operand := _added_ones(shape, own):
        op_type = "Squeeze"
    elif 0 not in shape and sum(not isinstance(size, int) for size in shape) <= 1:
        op_type, operand = "Reshape", tuple(size if isinstance(size, int) else -1 for size in shape)
    elif node.op_type == "Reshape" and source is not node.inputs[0]:
        return build.Reshape(source, node.inputs[1], **node.attributes)
    else:
        return None
    if (op_type, source, operand) == (
        node.op_type,
        node.inputs[0],
        build[node.inputs[-1]].sizes,
    ) and not node.attributes:
        return None
    return build.__getattr__(op_type)(source, list(operand))


def _added_ones(short: Sizes, long: Sizes) -> tuple[int, ...] | None:
    """The axes at which ones must be put into `short` to give `long`, if that is all it takes."""
    axes, rest = [], list(short)
    for axis, size in enumerate(long):
        if rest and rest[0] == size:
            rest.pop(0)
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else tuple(axes)


def _expand(build: Builder, node: ir.Node, result: Fact) -> ir.Value | None:
    own, request, shape = build[node.inputs[0]].shape, build[node.inputs[1]].sizes, result.shape
    if own is None or request is None or shape is None or result.dtype is None:
        return None
    padded = (1,) * (len(shape) - len(own)) + own
    if 0 in shape and (sizes := _size_vector(build, shape)) is not None:
        # onnxruntime deletes an Expand that only takes a size from 1 to 0.
        return build.ConstantOfShape(sizes, value=ir.Tensor(np.zeros(1, result.dtype.numpy())))
    needed = tuple(1 if have == size else size for have, size in zip(padded, shape, strict=True))
    can_be_constant = all(isinstance(size, int) for size in needed) and build[node.inputs[1]].array is None
    return build.Expand(node.inputs[0], list(needed)) if can_be_constant else None
