"""A few elements from either end of a sort, which need no whole sort."""

from __future__ import annotations

import dataclasses
from typing import Any

from scatterfuncs.functions.sorting import numpy_order_head, numpy_sorted_part
from scatterfuncs.numpy.array import Array
from scatterfuncs.numpy.core import (
    Size,
    at_least,
    call,
    emit,
    is_small,
    larger,
    same,
    size,
    smaller,
    vector,
    weak,
)
from scatterfuncs.numpy.entries.elementwise import where
from scatterfuncs.numpy.entries.indexing import sliced
from scatterfuncs.scripting.tracing import current

_BACKWARDS = slice(None, None, -1)


@dataclasses.dataclass(frozen=True)
class _Sort:
    """The stable order of `values` or the values in that order. `falling` reverses either."""

    values: Array
    whole: Array
    axis: int
    gives_values: bool
    falling: bool = False

    def part(self, selecting: dict[int, Any]) -> tuple[Array, dict[int, Any]] | None:
        chosen, length = selecting.get(self.axis), size(self.values, self.axis)
        # A Loop that reads one element in each turn is better served by the whole sort.
        if chosen is None or current().graph is not self.whole.value.graph:
            return None
        others = {axis: part for axis, part in selecting.items() if axis != self.axis}
        if not isinstance(chosen, slice):
            if isinstance(chosen, int) and chosen < 0:
                return self._head(smaller(-chosen, length), True), selecting
            count = smaller(chosen + 1, length)
            count = count if at_least(chosen, 0) else weak(where(chosen < 0, length, count))
            return self._head(count, False), selecting
        if chosen.step is not None:
            if chosen.start is chosen.stop is None and same(chosen.step, -1):
                whole = sliced(self.whole, {self.axis: _BACKWARDS})
                current().shortcuts[whole.content] = dataclasses.replace(
                    self, whole=whole, falling=not self.falling
                )
            return None
        if chosen.stop is not None and not (isinstance(chosen.stop, int) and chosen.stop < 0):
            if chosen.start is None or at_least(chosen.start, 0):
                rest = {} if chosen.start is None else {self.axis: slice(chosen.start, None)}
                return self._head(_cut(chosen.stop, length), False), others | rest
        elif chosen.stop is None and not at_least(chosen.start, 0):
            return self._head(length - _cut(chosen.start, length), True), others
        return None

    def _head(self, count: Size, from_end: bool) -> Array:
        """The first `count` elements, or the last."""
        values, axis, falling = self.values, self.axis, self.falling != from_end
        shape = [*values.shape[:axis], count, *values.shape[axis + 1 :]]
        found = call(numpy_order_head, values, vector([count]), axis=axis, falling=falling, shape=shape)
        found = emit("GatherElements", values, found, axis=axis) if self.gives_values else found
        return sliced(found, {axis: _BACKWARDS}) if from_end else found


def _cut(bound: Size, length: Size) -> Size:
    """The position in [0, length] that a slice's bound stands for."""
    if at_least(bound, 0):
        return smaller(bound, length)
    from_end = larger(bound + length, 0)
    return from_end if isinstance(bound, int) else weak(where(bound < 0, from_end, smaller(bound, length)))


def with_heads(whole: Array, values: Array, axis: int, *, gives_values: bool) -> Array:
    if whole.known is None and values.fact.rank and values.fact.dtype is not None and not is_small(values):
        current().shortcuts[whole.content] = _Sort(values.frozen(), whole.frozen(), axis, gives_values)
    return whole


def sorted_part(values: Array, start: Size, stop: Size) -> Array:
    """`np.sort(values)[..., start:stop]`, for positions within the last dimension."""
    shape = [*values.shape[:-1], stop - start]
    return call(numpy_sorted_part, values, vector([start]), vector([stop]), axis=values.ndim - 1, shape=shape)
