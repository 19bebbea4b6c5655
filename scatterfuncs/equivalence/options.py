"""The settings of a comparison, checked."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from scatterfuncs.equivalence.run.tolerance import Tolerance


@dataclasses.dataclass
class Options:
    tolerance: Tolerance
    seed: int
    trials: int | None
    timeout: float | None
    sizes: Mapping[str, Any]
    progress: Callable[[str], object] | None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.tolerance.rtol), ("atol", self.tolerance.atol)):
            if value is not None and not (_is_number(value) and value >= 0):
                raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}")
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


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")
    return int(value)
