"""The settings of a comparison, checked."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from scatterfuncs.equivalence.run.backends import Backend
from scatterfuncs.equivalence.run.tolerance import Tolerance


@dataclasses.dataclass
class Options:
    tolerance: Tolerance
    seed: int
    trials: int | None
    timeout: float | None
    sizes: Mapping[str, Any]
    progress: Callable[[str], object] | None
    match: str
    ranges: Mapping[str, Any]
    backends: tuple[Backend, Backend]

    def __post_init__(self) -> None:
        if self.match not in ("auto", "name", "position"):
            raise ValueError(f'match must be "auto", "name" or "position"; got {self.match!r}')
        if not isinstance(self.ranges, Mapping):
            raise TypeError(
                f"ranges must be a dict from an input's name to its lowest and highest value; got {self.ranges!r}"
            )
        self.ranges = {name: _bounds(name, bounds) for name, bounds in self.ranges.items()}
        for name, value in (("rtol", self.tolerance.rtol), ("atol", self.tolerance.atol)):
            if value is not None and not (_is_number(value) and value >= 0):
                raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}")
        if (cosine := self.tolerance.min_cosine) is not None and not (
            _is_number(cosine) and -1 <= cosine <= 1
        ):
            raise ValueError(f"min_cosine must be a number from -1 to 1; got {cosine!r}")
        if self.timeout is not None and not (_is_number(self.timeout) and self.timeout > 0):
            raise ValueError(f"timeout must be a positive number of seconds; got {self.timeout!r}")
        if self.progress is not None and not callable(self.progress):
            raise TypeError(f"progress must be a function of one string; got {self.progress!r}")
        if not isinstance(self.sizes, Mapping):
            raise TypeError(f"sizes must be a dict from a dimension's name to its sizes; got {self.sizes!r}")
        self.seed = _whole("seed", self.seed, 0)
        self.trials = None if self.trials is None else _whole("trials", self.trials, 1)
        self.sizes = {
            symbol: [
                _whole(f"sizes[{symbol!r}]", size, 0)
                for size in ((list(sizes) if isinstance(sizes, Iterable) else []) or [sizes])
            ]
            for symbol, sizes in self.sizes.items()
        }


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _bounds(name: str, bounds: Any) -> tuple[float, float]:
    pair = list(bounds) if isinstance(bounds, Iterable) else []
    if len(pair) != 2 or not all(map(_is_number, pair)) or pair[0] > pair[1]:
        raise ValueError(f"ranges[{name!r}] must be two finite numbers, the lower first; got {bounds!r}")
    low, high = (int(n) if isinstance(n, numbers.Integral) else float(n) for n in pair)
    return low, high


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
    return int(value)
