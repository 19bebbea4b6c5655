"""The shape of an operator's result, where more can be said than ONNX's inference does."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.sizes import Size, Sizes, at_least, maximum, minimum, quotient, result_of, unknown
from scatterfuncs.limits import FAR

_BROADCASTING = frozenset(
    "Add Sub Mul Div Mod Pow Max Min Where Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor".split()  # noqa: SIM905
)
_LIKE_FIRST = frozenset(
    "Abs Cast CastLike Clip CumSum Exp Identity IsNaN Log Neg Not Scatter ScatterElements ScatterND Sqrt".split()  # noqa: SIM905
)


def result_shape(op_type: str, inputs: Sequence[Fact | None], attributes: Mapping[str, Any]) -> Sizes | None:
    """The shape of the first output, or None if there is no rule. An input that is omitted is None."""
    given = [fact for fact in inputs if fact is not None]
    if not given:
        return None
    shape, second = given[0].shape, given[1].sizes if len(given) > 1 else None
    if op_type in _LIKE_FIRST:
        return shape
    if op_type == "Size":
        return ()
    if op_type == "ConstantOfShape":
        return given[0].sizes
    if op_type == "Reshape" and second is not None:
        return _reshaped(shape, second, bool(attributes.get("allowzero")))
    shapes = [fact.shape for fact in given if fact.shape is not None]
    if shape is None or len(shapes) < len(given):
        return None
    if op_type in _BROADCASTING and "broadcast" not in attributes:
        return broadcast(shapes)
    if op_type == "Shape":
        return (len(shape[attributes.get("start") : attributes.get("end")]),)
    if op_type == "Expand" and second is not None:
        return broadcast([shape, second])
    if op_type == "Tile" and second is not None and len(second) == len(shape):
        return tuple(size * repeats for size, repeats in zip(shape, second, strict=True))
    if op_type == "Concat" and shape and len(set(map(len, shapes))) == 1:
        axis = attributes.get("axis", 1) % len(shape)
        return tuple(sum(s) if i == axis else s[0] for i, s in enumerate(zip(*shapes, strict=True)))
    if (
        op_type == "Range"
        and all(fact.sizes for fact in given)
        and given[0].dtype
        and given[0].dtype.is_integer()
    ):
        return (_count(*(size for fact in given for size in fact.sizes or ())),)
    if op_type == "Slice" and (bounds := slice_bounds(inputs)) is not None:
        return tuple(_sliced(size, *bounds[i]) if i in bounds else size for i, size in enumerate(shape))
    if op_type == "Pad" and (pads := pad_widths(inputs)) is not None:
        return tuple(size + before + after for size, (before, after) in zip(shape, pads, strict=True))
    if op_type == "TopK" and second is not None and shape:
        axis = attributes.get("axis", -1) % len(shape)
        return (*shape[:axis], *second, *shape[axis + 1 :])
    return None


def broadcast(shapes: Sequence[Sizes]) -> Sizes:
    rank = max(map(len, shapes))
    result: list[Size] = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        others = set(column) - {1} or {1}
        if numbers := [size for size in others if isinstance(size, int)]:
            result.append(max(numbers))
        else:
            result.append(others.pop() if len(others) == 1 else result_of("|", *sorted(map(repr, others))))
    return tuple(result)


def slice_bounds(inputs: Sequence[Fact | None]) -> dict[int, tuple[Size, Size, Size]] | None:
    """The start, end and step of a Slice, by axis."""
    data, starts, ends, axes, steps = [*inputs, *[None] * 4][:5]
    if not (data and data.shape and starts and ends) or starts.sizes is None or ends.sizes is None:
        return None
    places = axes.numbers if axes else range(len(starts.sizes))
    strides = steps.sizes if steps else [1] * len(starts.sizes)
    if places is None or strides is None:
        return None
    bounds = zip(starts.sizes, ends.sizes, strides, strict=True)
    return {range(len(data.shape))[axis]: bound for axis, bound in zip(places, bounds, strict=True)}


def pad_widths(inputs: Sequence[Fact | None]) -> list[tuple[Size, Size]] | None:
    """What a Pad adds before and after each axis."""
    data, pads, _, axes = [*inputs, *[None] * 3][:4]
    if not (data and pads) or data.shape is None or pads.sizes is None:
        return None
    if (places := axes.numbers if axes else range(len(data.shape))) is None:
        return None
    widths: list[tuple[Size, Size]] = [(0, 0)] * len(data.shape)
    for position, axis in enumerate(places):
        widths[axis] = pads.sizes[position], pads.sizes[position + len(places)]
    return widths


def _count(start: Size, end: Size, step: Size) -> Size:
    if isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        return len(range(start, end, step))
    return maximum(end - start, 0) if step == 1 else result_of("range", start, end, step)


def _sliced(size: Size, start: Size, end: Size, step: Size) -> Size:
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        # Unlike Python, ONNX moves a start before the beginning to 0 when it steps backwards.
        return len(range(size)[max(start, -size) : end : step])

    def position(bound: Size) -> Size:
        if at_least(bound, 0):
            return size if at_least(bound, FAR) else minimum(bound, size)
        return maximum(size + bound, 0) if at_least(-1, bound) else result_of("position", size, bound)

    if not at_least(step, 1):
        return result_of("slice", size, start, end, step)
    return _count(position(start), position(end), step)


def _reshaped(shape: Sizes | None, request: Sizes, allow_zero: bool) -> Sizes | None:
    if 0 in request and not allow_zero:
        if shape is None or 0 in request[len(shape) :]:
            return None
        request = tuple(shape[i] if size == 0 else size for i, size in enumerate(request))
    # A symbol that may be negative may be the -1 that stands for the rest.
    sizes = [
        size if size == -1 or at_least(size, 0) or size in (shape or ()) else unknown() for size in request
    ]
    rest: Any = math.prod(size for size in sizes if size != -1)
    free = unknown() if shape is None or rest == 0 else quotient(math.prod(shape), rest)
    return tuple(free if size == -1 else size for size in sizes)
