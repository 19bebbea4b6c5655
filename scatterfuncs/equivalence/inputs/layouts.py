"""The shapes of a set of inputs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx

from scatterfuncs.equivalence.inputs.roles import INDICES, Use
from scatterfuncs.equivalence.inputs.values import Constants
from scatterfuncs.equivalence.model.signatures import Dimension, dimensions

MAX_ELEMENTS = 2**26
"""The most elements that one generated set of inputs may have."""

Axes = tuple[int | str, ...]
"""A shape of fixed sizes and symbols."""

_BULK = 2**17
_SMALL = (3, 4, 5, 2, 7, 1, 8, 6)
_ROUND = (8, 16, 32, 4, 64, 12, 224, 128, 10, 28)
_LARGE = (17, 33, 100, 9, 257, 64, 1025)


@dataclasses.dataclass(frozen=True)
class Layout:
    axes: tuple[Axes, ...]
    sizes: Mapping[str, int]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(n if isinstance(n, int) else self.sizes[n] for n in axes) for axes in self.axes]

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def resized(self, symbols: Sequence[str], size: int) -> Layout:
        return Layout(self.axes, {**self.sizes, **dict.fromkeys(symbols, size)})


def joint_axes(names: Sequence[str], *sides: Sequence[onnx.TypeProto | None]) -> list[Axes | None]:
    """The shapes that the declarations of all `sides` allow; None where the rank is open."""
    Key = tuple[int, Dimension]
    merged: dict[Key, Key] = {}

    def root(key: Key) -> Key:
        while key in merged:
            key = merged[key]
        return key

    keys: list[list[Key] | None] = []
    for name, *types in zip(names, *sides, strict=True):
        shapes = [(side, shape) for side, shape in enumerate(map(dimensions, types)) if shape is not None]
        rows: list[list[Key]] = [
            [
                (-1, n) if isinstance(n, int) else (side, n) if n else (9, f"{name}[{i}]")
                for i, n in enumerate(shape)
            ]
            for side, shape in shapes
        ]
        for column in zip(*rows, strict=True):
            first, *others = sorted({root(key) for key in column}, key=lambda key: (key[0], str(key[1])))
            merged |= {key: first for key in others if key[0] >= 0}
        keys.append(rows[0] if rows else None)

    def size(key: Key) -> int | str:
        side, value = root(key)
        assert value is not None
        return f"{value} of b" if side == 1 else value

    return [None if row is None else tuple(map(size, row)) for row in keys]


class Layouts:
    def __init__(
        self,
        axes: Sequence[Axes | None],
        uses: Sequence[Sequence[Use]],
        pinned: Mapping[str, Sequence[int]],
        rng: np.random.Generator,
    ) -> None:
        self._axes, self._uses, self._pinned, self._rng = axes, uses, pinned, rng
        self.invents_ranks = None in axes

    def smallest(self) -> Layout:
        axes = tuple(shape or () for shape in self._axes)
        return Layout(axes, {symbol: max(self._pinned.get(symbol, [1])) for symbol in _symbols(axes)})

    def free(self, layout: Layout) -> list[str]:
        return [symbol for symbol in layout.sizes if symbol not in self._pinned]

    def fresh(self, step: int, *, searching: bool, like: Layout | None = None) -> Layout:
        """Small sizes or, by turns while `searching` for any that run, the round ones that networks want."""
        rng = self._rng
        axes = (like or self.smallest()).axes if like or not self.invents_ranks else self._invented(step)
        symbols = _symbols(axes)
        if step == 0:
            sizes = {symbol: _SMALL[i % 4] for i, symbol in enumerate(symbols)}
        elif step % 3 == 1:
            sizes = dict.fromkeys(symbols, int(rng.choice(_SMALL[:5])))
        elif searching and step % 3 == 2 and not self.invents_ranks:
            sizes = dict.fromkeys(symbols, _ROUND[step // 3 % len(_ROUND)])
            sizes |= {shape[0]: 1 for shape in axes if len(shape) > 2 and isinstance(shape[0], str)}
        else:
            sizes = {symbol: int(rng.choice(_SMALL)) for symbol in symbols}
        sizes |= {s: choices[step % len(choices)] for s, choices in self._pinned.items() if s in sizes}
        layout = Layout(axes, sizes)
        smallest = layout.resized(self.free(layout), 1)
        return layout if layout.elements <= min(MAX_ELEMENTS, max(2**20, 8 * smallest.elements)) else smallest

    def notable_sizes(self, constants: Constants, largest: int) -> list[int]:
        """Sizes around the graphs' own whole numbers, and some beyond any small case."""

        def around(numbers: Sequence[float], limit: int) -> list[int]:
            whole = [abs(int(n)) for n in numbers if n == int(n) and 1 < abs(n) <= limit]
            return [n + step for n in whole[:8] for step in (1, 0, -1)]

        sizes = [
            *around(constants.unshared, 64 * largest),
            1,
            2,
            *around(constants.compared, 64 * largest),
            *around(constants.numbers, largest),
        ]
        return [*dict.fromkeys([*sizes, *(n for n in _LARGE if n <= largest)]), 0]

    def bulky(self, base: Layout) -> Iterator[Layout]:
        """One long axis, with the others short or wide: graphs choose another method for much data."""
        symbols = self.free(base)
        for start in (base.resized(symbols, 32), base):
            for symbol in symbols:
                unit = start.resized([symbol], 1)
                rows = (
                    math.prod(shape)
                    for shape, axes in zip(unit.shapes, unit.axes, strict=True)
                    if symbol in axes
                )
                layout = start.resized([symbol], _BULK // max(1, *rows) + 1)
                if layout.elements <= 8 * _BULK:
                    yield layout

    def _invented(self, step: int) -> tuple[Axes, ...]:
        """Ranks for inputs that declare none, of the kinds that go together in practice."""
        rng = self._rng
        rank = 2 if step == 0 else int(rng.choice([1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 0]))
        base: Axes = tuple(f"axis {i}" for i in range(rank))
        rows = base[0] if base and rng.random() < 0.7 else "rows"
        usual = step < 2 or rng.random() < 0.4

        def invent(uses: Sequence[Use]) -> Axes:
            indexing = {use.role for use in uses if use.role in INDICES}
            options: list[Axes]
            if not uses:
                options = [
                    base,
                    base,
                    base,
                    (rows, *base[1:]),
                    base[-1:],
                    (*base[-1:], "columns"),
                    (),
                    (rows,),
                ]
            elif not indexing:
                options = [(1,), (), (1,), (), (rank,), (rows,)]
            elif len(indexing) > 1 or not any(use.direct for use in uses):  # reshaped on its way
                options = [
                    (rows,),
                    (rows,),
                    (rows,),
                    (rows, 1),
                    (rows, 1),
                    base,
                    base[-1:],
                    (rank,),
                    (rows, rank),
                    (),
                ]
                return options[rng.integers(len(options))]
            elif indexing == {"tuple"}:
                options = [(rows, 1), (rows, rank or 1)]
            elif indexing == {"element"}:
                options = [base, (rows,), (rows, *base[1:])]
            else:
                options = [(rows,), base, base[-1:], ()]
            return options[0 if usual else rng.integers(len(options))]

        return tuple(
            invent(u) if axes is None else axes for axes, u in zip(self._axes, self._uses, strict=True)
        )


def _symbols(axes: Sequence[Axes]) -> list[str]:
    return list(dict.fromkeys(size for shape in axes for size in shape if isinstance(size, str)))
