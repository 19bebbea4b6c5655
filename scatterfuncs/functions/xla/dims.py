"""The dimension numbers of a scatter, and the rules that they must keep whatever the shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from scatterfuncs.scripting.variant import parse_integer

LAST = -1

_SORTED = ("update_window_dims", "inserted_window_dims", "operand_batching_dims")
_OF_OPERAND = ("inserted_window_dims", "operand_batching_dims", "scatter_dims_to_operand_dims")


@dataclasses.dataclass(frozen=True)
class ScatterDims:
    """Which dimension of the operand, the indices and the updates plays which part, as in StableHLO's scatter.

    It checks StableHLO's constraints, and an error names the field and the rule. It fixes the rank of the operand
    alone, so one function serves indices of any rank. Each list is kept as a tuple. This is
    `ScatterDims((1,), (0,), (0, 1), 1)`:

    ```text
    indices [2, 2]         updates [2, 3]          operand [3, 5]

    index_vector_dim=1     update_window_dims=(1,)    0 1 2 3 4   dimension 1: the window runs along it
       ----->                 ------->              +-----------+
    |  [2, 1]  .........   |  [a b c]  ....       0 | d e f . . |
    v  [0, 0]  .........   v  [d e f]     :       1 | . . . . . |
                                          :.....> 2 | . a b c . |
    The other dimensions of both                    +-----------+
    count the windows.                            dimension 0: inserted_window_dims=(0,), a window is 1 high

    scatter_dims_to_operand_dims=(0, 1): the vector [2, 1] starts a window at row 2, column 1.
    ```

    Attributes:
        update_window_dims: The dimensions of the updates that run within a window, rising. They pair, in order,
            with the operand's that are neither inserted nor batching, and may be shorter than those. The others
            count the windows, as do those of the indices.
        inserted_window_dims: The dimensions of the operand in which a window has size 1 and the updates have no
            dimension, rising.
        scatter_dims_to_operand_dims: For each entry of an index vector, the dimension of the operand in which it
            gives the window's start. In any other dimension a window starts at 0.
        index_vector_dim: The dimension of the indices that holds the index vectors. It may be their rank, for
            vectors of one entry, or, unlike in XLA, -1 for the last dimension.
        operand_batching_dims: The dimensions of the operand in which a window goes to its own position in the
            indices, as under `vmap`, rising.
        indices_batching_dims: For each of those, the dimension of the indices that gives that position. The two
            have the same size.
        operand_rank: The rank that the operand must have. It follows from the others.

    Example:
        >>> rows = sf.ScatterDims((1,), (0,), (0,), 1)  # scatters the rows of a matrix
        >>> rows.operand_rank
        2
    """

    update_window_dims: Sequence[int]
    inserted_window_dims: Sequence[int]
    scatter_dims_to_operand_dims: Sequence[int]
    index_vector_dim: int
    operand_batching_dims: Sequence[int] = ()
    indices_batching_dims: Sequence[int] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            parse = parse_integer if field.name == "index_vector_dim" else _parse_dimensions
            object.__setattr__(self, field.name, parse(field.name, getattr(self, field.name)))
        self._check_operand_dims()
        self._check_indices_dims()

    @classmethod
    def from_jax(cls, dimension_numbers: Any, indices_rank: int | None = None) -> ScatterDims:
        """The same as a `jax.lax.ScatterDimensionNumbers`.

        Args:
            dimension_numbers: JAX's dimension numbers.
            indices_rank: The rank of the indices. JAX's index vectors lie along the last dimension, so
                `index_vector_dim` is this less 1, or by default -1.

        Example:
            >>> from jax import lax
            >>> sf.ScatterDims.from_jax(lax.ScatterDimensionNumbers((1,), (0,), (0,))).index_vector_dim
            -1
        """
        if not hasattr(dimension_numbers, "scatter_indices_batching_dims"):
            raise TypeError(
                f"dimension_numbers must be a jax.lax.ScatterDimensionNumbers; got {dimension_numbers!r}"
            )
        if indices_rank is not None and parse_integer("indices_rank", indices_rank) < 1:
            raise ValueError(f"indices_rank must be at least 1; got {indices_rank}")
        return cls(
            dimension_numbers.update_window_dims,
            dimension_numbers.inserted_window_dims,
            dimension_numbers.scatter_dims_to_operand_dims,
            LAST if indices_rank is None else indices_rank - 1,
            dimension_numbers.operand_batching_dims,
            dimension_numbers.scatter_indices_batching_dims,
        )

    @property
    def operand_rank(self) -> int:
        """Each dimension of the operand is a window's, an inserted one or a batching one."""
        return sum(len(getattr(self, name)) for name in _SORTED)

    def _check_operand_dims(self) -> None:
        for name in ("inserted_window_dims", "scatter_dims_to_operand_dims"):
            if shared := set(getattr(self, name)) & set(self.operand_batching_dims):
                raise ValueError(
                    f"{name} and operand_batching_dims must be disjoint; got {min(shared)} in both"
                )
        for name in _OF_OPERAND:
            if max(getattr(self, name), default=-1) >= self.operand_rank:
                raise ValueError(
                    f"{name} must be in [0, {self.operand_rank}), as the operand's rank is the total length of "
                    f"{', '.join(_SORTED)}; got {getattr(self, name)}"
                )

    def _check_indices_dims(self) -> None:
        if self.index_vector_dim < LAST:
            raise ValueError(
                f"index_vector_dim must be from 0 to the rank of the indices, or -1; got {self.index_vector_dim}"
            )
        if len(self.indices_batching_dims) != len(self.operand_batching_dims):
            raise ValueError(
                f"indices_batching_dims must have the length of operand_batching_dims, "
                f"{len(self.operand_batching_dims)}; got {self.indices_batching_dims}"
            )
        if self.index_vector_dim in self.indices_batching_dims:
            raise ValueError(
                f"indices_batching_dims must not hold index_vector_dim, {self.index_vector_dim}; "
                f"got {self.indices_batching_dims}"
            )


def _parse_dimensions(name: str, value: Any) -> tuple[int, ...]:
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(items, list | tuple | range):
        raise TypeError(f"{name} must be a tuple or a list of integers; got {value!r}")
    dimensions = tuple(parse_integer(f"each of {name}", item) for item in items)
    if min(dimensions, default=0) < 0:
        raise ValueError(f"{name} must not be negative; got {dimensions}")
    if len(set(dimensions)) < len(dimensions):
        raise ValueError(f"{name} must be unique, with no dimension repeated; got {dimensions}")
    if name in _SORTED and list(dimensions) != sorted(dimensions):
        raise ValueError(f"{name} must be sorted; got {dimensions}")
    return dimensions
