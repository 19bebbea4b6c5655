"""What follows from a scatter's dimension numbers alone."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from scatterfuncs.functions.xla.dims import LAST, ScatterDims

UNIT = -1
"""Picks the 1 that is appended to a shape."""


class Axes:
    """How the graph arranges the operand and the updates.

    The *grid* is the operand's shape in `order`, after a dimension of 1 that spares scalars a case of their own.

    Attributes:
        windows: For each window dimension of the operand, that of the updates.
        order: The operand's dimensions, as they are arranged for the scatter.
        named: How many leading dimensions of the updates `dims` tells apart. Any further ones count windows.
        counting: Those among the named that count windows.
        indexed: For each entry of an index vector, its dimension of the grid.
        batching: For each batching dimension, its place among those that count windows, and in the grid.
        may_overlap: Whether windows with different starts may share an element.
    """

    def __init__(self, dims: ScatterDims) -> None:
        everything = range(dims.operand_rank)
        absent = {*dims.inserted_window_dims, *dims.operand_batching_dims}
        mapped = dims.scatter_dims_to_operand_dims
        self.windows = dict(
            zip((d for d in everything if d not in absent), dims.update_window_dims, strict=True)
        )
        self.order = list(everything)
        if dims.operand_rank - 1 in absent:
            # As the operand lies, rows would be single elements: worth a transposition.
            self.order.sort(key=lambda d: d in self.windows and d not in mapped)
        self.named = max(dims.update_window_dims, default=-1) + 1
        self.counting = [d for d in range(self.named) if d not in dims.update_window_dims]
        self.indexed = [self.order.index(d) + 1 for d in mapped]
        self.batching = [
            (i - (LAST < dims.index_vector_dim < i), self.order.index(d) + 1)
            for i, d in zip(dims.indices_batching_dims, dims.operand_batching_dims, strict=True)
        ]
        self.may_overlap = any(d in self.windows for d in mapped)

    @property
    def transposes(self) -> bool:
        return self.order != sorted(self.order)

    @property
    def inverse(self) -> list[int]:
        """The permutation that undoes `order`."""
        return [self.order.index(d) for d in sorted(self.order)]

    @property
    def window_order(self) -> list[int]:
        """The window dimensions of the updates, in the grid's order."""
        return [self.windows[d] for d in self.order if d in self.windows]

    @property
    def window_sources(self) -> list[int]:
        """For each dimension of the grid, that of the updates which gives the window's size."""
        return [UNIT, *(self.windows.get(d, UNIT) for d in self.order)]


def vector(numbers: Iterable[int]) -> npt.NDArray[np.int64]:
    """Positions for a Gather; unlike a list, it has a type when it is empty."""
    return np.array(list(numbers), np.int64)
