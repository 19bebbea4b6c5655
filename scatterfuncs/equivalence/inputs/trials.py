"""Sets of inputs that suit the way each input is used."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from scatterfuncs.equivalence.inputs.layouts import MAX_ELEMENTS, Layout
from scatterfuncs.equivalence.inputs.ranges import Ranges
from scatterfuncs.equivalence.inputs.roles import INDICES, Use, Uses
from scatterfuncs.equivalence.inputs.values import CONSTANTS, ORDINARY, POSITIVE, STYLES, Constants, Values
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.signatures import element_type, inner_type, kind_text, leaf_type

_LARGEST_SIZE = 1100
_LONG_AXIS = 128
_END_ROWS = 8
_UNKNOWN = np.iinfo(np.int64).max
Shapes = Sequence[tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Trial:
    values: list[Any]
    layout: Layout
    style: str


def cannot_generate(graph: Graph, elements: int) -> str | None:
    """Why no inputs can be generated, if so. `elements` is the size of the smallest set."""
    for name in filter(graph.declared.__contains__, graph.required):
        if any(
            word in (kind := kind_text(graph.declared[name]))
            for word in ("map", "sparse", "opaque", "undefined")
        ):
            return f"values of the type {kind} cannot be generated for {name}; pass inputs"
    if elements > MAX_ELEMENTS:
        limit = f"{elements:,} elements, and the limit is {MAX_ELEMENTS:,}"
        return f"the inputs are too large to generate: {limit}; pass inputs"
    return None


def _bounds(uses: list[tuple[Uses, Use]], shape: tuple[int, ...], shapes: Shapes) -> np.ndarray:
    """The number of positions that an index of this shape may name, for each place along its last axis."""
    bounds = np.full(shape[-1:], _UNKNOWN)
    for side, use in uses:
        target = side.shape(use.target, shapes) or []
        width = bounds.size if use.role == "tuple" else 1
        sizes = target[use.axis :][:width] if -len(target) <= use.axis else []
        if len(sizes) == width:
            known = np.array([_UNKNOWN if size is None else size for size in sizes])
            bounds = np.minimum(bounds, known if width > 1 else known[0])
    return bounds


class Trials:
    def __init__(
        self,
        types: Sequence[onnx.TypeProto],
        uses: Sequence[Uses],
        constants: Constants,
        ranges: Ranges,
        rng: np.random.Generator,
    ) -> None:
        self._types, self._ranges, self._rng = types, ranges, rng
        self._uses = [[(side, use) for side in uses for use in side.by_input[i]] for i in range(len(types))]
        self.uses = [[use for _, use in pairs] for pairs in self._uses]
        divides = any(node.op in ("Div", "Mod") for side in uses for node in side.side.graph.walk())
        self._values = Values(constants, rng, divides=divides)
        whole = [int(n) + step for n in constants.numbers for step in (0, 1, -1) if 1 <= n < _LARGEST_SIZE]
        self._counts = [*whole, *constants.overflows, 0, 9]

    def make(self, layout: Layout, style: str, *, mixed: bool = False, like: Trial | None = None) -> Trial:
        """With `mixed`, inputs differ in style. With `like`, its indices and sizes, which ran, are kept."""
        shapes = layout.shapes
        values: dict[int, Any] = {}
        counts: list[int] = []
        # Sizes come first, since they may be what bounds an index.
        for i in sorted(range(len(shapes)), key=lambda i: not self._is_count(i, shapes[i])):
            own = (
                style if not mixed or self._rng.random() < 0.4 else str(self._rng.choice([*STYLES, POSITIVE]))
            )
            if like and self.uses[i]:
                values[i] = like.values[i]
            else:
                values[i] = self._value(self._types[i], i, own, shapes, counts)
            if self._is_count(i, shapes[i]) and isinstance(values[i], np.ndarray) and values[i].size:
                counts += [int(n) for n in values[i].astype(np.float64).flat[:1] if 0 < n < _LARGEST_SIZE]
        return Trial(self._ranges.applied([values[i] for i in range(len(shapes))]), layout, style)

    def table_ends(self, trial: Trial) -> Iterator[list[Any]]:
        """The trial's values with ids that name the first and last rows of each table, where special tokens are."""
        for i, ids in enumerate(trial.values):
            uses = [pair for pair in self._uses[i] if pair[1].role == "index"]
            if not uses or not isinstance(ids, np.ndarray) or not ids.size:
                continue
            if 1 < (rows := int(_bounds(uses, (), trial.layout.shapes))) < _UNKNOWN:
                ends = np.unique(np.arange(-_END_ROWS, _END_ROWS) % rows)
                for start in range(0, len(ends), ids.size):
                    planted, part = ids.copy(), ends[start : start + ids.size]
                    planted.flat[-len(part) :] = part
                    yield [*trial.values[:i], planted, *trial.values[i + 1 :]]

    def _is_count(self, i: int, shape: tuple[int, ...]) -> bool:
        indexes = any(use.direct and use.role in INDICES for use in self.uses[i])
        return (
            math.prod(shape) == 1
            and not indexes
            and any(use.role in ("size", "shape") for use in self.uses[i])
        )

    def _value(self, declared: onnx.TypeProto, i: int, style: str, shapes: Shapes, counts: list[int]) -> Any:
        if inner := inner_type(declared):
            if declared.HasField("optional_type"):
                return None if self._rng.random() < 0.25 else self._value(inner, i, style, shapes, counts)
            return [self._value(inner, i, style, shapes, counts) for _ in range(self._rng.integers(1, 4))]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type(leaf_type(declared)))
        uses, shape = self._uses[i], shapes[i]
        direct = [pair for pair in uses if pair[1].direct]
        if not uses or dtype.kind in "bO" or not math.prod(shape):
            return self._values.make(style, dtype, shape, i)
        if not direct and style != ORDINARY and self._rng.random() < (0.7 if dtype.kind == "f" else 0.3):
            return self._guarded(self._values.make(style, dtype, shape, i), i)
        indices = [pair for pair in direct or uses if pair[1].role in INDICES]
        if indices and not self._is_count(i, shape):
            array = self._indices(indices, shape, style, shapes, counts, signed=dtype.kind != "u")
        else:
            side, use = (direct or uses)[self._rng.integers(len(direct or uses))]
            target = side.shape(use.target, shapes) if use.target and use.direct else None
            array = self._setting(use, math.prod(shape), style, target, shapes).reshape(shape)
        if dtype.kind in "iu":
            array = np.clip(array, max(np.iinfo(dtype).min, -(2**62)), min(np.iinfo(dtype).max, 2**62))
        return np.asarray(array).astype(dtype)

    def _guarded(self, array: np.ndarray, i: int) -> np.ndarray:
        """Whatever may become a size or a trip count stays small."""
        if all(use.role in (*INDICES, "offset") for use in self.uses[i]):
            return array
        return np.where(abs(array.astype(np.float64)) < _LARGEST_SIZE, array, np.ones_like(array))

    def _indices(
        self,
        uses: list[tuple[Uses, Use]],
        shape: tuple[int, ...],
        style: str,
        shapes: Shapes,
        counts: list[int],
        *,
        signed: bool,
    ) -> np.ndarray:
        rng, bounds = self._rng, _bounds(uses, shape, shapes)
        others = [size for i, other in enumerate(shapes) if not self.uses[i] for size in other]
        guesses = counts or others or [2]
        guess = (
            min(guesses) if all(use.direct for _, use in uses) or style == ORDINARY else rng.choice(guesses)
        )
        bounds = np.maximum(np.where(bounds == _UNKNOWN, guess, bounds), 1)
        wraps = signed and all(use.role != "length" for _, use in uses)
        array = np.asarray(rng.integers(-bounds if wraps and style == "negative" else 0, bounds, shape))
        if array.size and bounds.max() >= _LONG_AXIS:  # a narrow type loses the last index first
            array.flat[0] = np.ravel(bounds)[0] - 1
        if style == "signed zeros":
            return np.zeros(shape, np.int64)
        if style == "tiny":
            return np.asarray(array % 2 % bounds)
        if style == "large":
            return np.asarray(np.maximum(bounds - 1 - array % 2, 0))
        if style == CONSTANTS:
            near = rng.choice(self._counts, shape)
            array = np.where(near < bounds, near, array)
            ignored = [use.ignored for _, use in uses if use.ignored is not None]
            return np.where(rng.random(shape) < 0.3, rng.choice(ignored), array) if ignored else array
        if style in ("fractions", "ties") and array.ndim == 1:  # pointers and sorted ids
            return np.sort(array)
        if array.ndim and len(array) > 1 and style != POSITIVE:
            array[-1] = array[0]
        return array

    def _setting(
        self, use: Use, count: int, style: str, target: list[int | None] | None, shapes: Shapes
    ) -> np.ndarray:
        """Values for an input that says what an operator is to do, such as a shape or some axes."""
        rng = self._rng
        deepest = max(shapes, key=len)
        sizes = [size or 1 for size in (deepest if target is None else target)]
        along = sizes[use.axis] if -len(sizes) <= use.axis < len(sizes) else 4
        if use.role == "axes":
            rank = max(len(sizes), count)
            ones = [axis for axis, size in enumerate(sizes) if size == 1]
            axes = rng.permutation(ones if len(ones) >= count and rng.random() < 0.5 else rank)[:count]
            return np.asarray(axes - rank * (style == "negative"))
        if use.role == "shape" and target is not None:
            factors = np.ones(count, np.int64)
            for size in sizes:
                for part in (2, size // 2) if size % 2 == 0 else (size,):
                    factors[rng.integers(count)] *= part
            if style in ("negative", "signed zeros"):
                factors[rng.integers(count)] = -(style == "negative")
            return factors
        if use.role == "split" and count > 1:
            return rng.multinomial(along, np.full(count, 1 / count))
        if use.role == "scale":
            scales = rng.choice([0.5, 0.6, 1.0, 1.5, 2.0, 3.0], count)
            scales[: count - 2] = 1
            return scales
        if use.role == "step":
            return rng.choice([1, 2, 3] if style in (ORDINARY, POSITIVE) else [1, 2, -1, -2], count)
        if use.role == "offset":
            return rng.integers(0 if style in (ORDINARY, POSITIVE) else -4, 6, count)
        if style == CONSTANTS and count == 1:
            return rng.choice(self._counts, 1)
        array = rng.integers(style not in ("signed zeros", "ties"), along + 1 if use.target else 6, count)
        if 1 < count <= 8 and rng.random() < 0.5:  # a shape must often agree with some input's
            model = ([1] * count + list(shapes[int(rng.integers(len(shapes)))]))[-count:]
            array = np.where((np.array(model) > 1) & (rng.random(count) < 0.8), model, array)
        return array if count <= 8 else array % 3
