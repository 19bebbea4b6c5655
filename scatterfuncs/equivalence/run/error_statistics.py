"""The error of one output, gathered over all runs."""

from __future__ import annotations

import decimal
import math
from typing import Any

import numpy as np

from scatterfuncs.equivalence.model.floats import common_type, cosine, float_info, widened
from scatterfuncs.equivalence.report.findings import OutputError
from scatterfuncs.equivalence.run.tolerance import Tolerance

_PERCENTILES = (50, 90, 99)
_MOST_KEPT = 2**22
"""Beyond so many elements, percentiles come from a random sample."""


class ErrorStatistics:
    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._rng = np.random.default_rng(0)
        self._kept: list[np.ndarray] = []
        self._share = 1.0
        self._finite = self._unmatched = 0
        self._absolute = self._relative = self.passing = self._rounding = 0.0
        self._cosine: float | None = None

    def add(self, a: Any, b: Any, rounding: Any) -> None:
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            for x, y, allowance in zip(a, b, rounding or [None] * len(a), strict=True):
                self.add(x, y, allowance)
        elif all(isinstance(v, np.ndarray) and v.dtype != object for v in (a, b)) and a.shape == b.shape:
            with np.errstate(all="ignore"):
                self._add(a, b, rounding)
        elif self._tolerance.mismatch(a, b):
            self.passing = math.inf

    def _add(self, a: np.ndarray, b: np.ndarray, rounding: Any) -> None:
        x, y = widened(a), widened(b)
        finite = np.isfinite(x) & np.isfinite(y)
        self._unmatched += int((~finite & (x != y) & ~(np.isnan(x) & np.isnan(y))).sum())
        x, y = x[finite], y[finite]
        errors, sizes = abs(x - y), np.maximum(abs(x), abs(y))
        if a.dtype == b.dtype and a.dtype.kind in "iu":  # float64 loses the low bits of large integers
            errors = (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64))[finite].astype(
                float
            )
        dtype = common_type(a.dtype, b.dtype)
        if dtype is None or (errors.any() and not float_info(a.dtype)):
            self.passing = math.inf
        if not errors.size:
            return
        self._finite += errors.size
        self._absolute = max(self._absolute, float(errors.max()))
        self._relative = max(self._relative, float((errors / np.where(sizes, sizes, 1)).max()))
        self.passing = max(self.passing, float((errors / (1 + sizes)).max()))
        if rounding is not None and dtype is not None and float_info(dtype):
            granted = np.broadcast_to(self._tolerance.granted(dtype, rounding), a.shape)[finite]
            needed = errors > self._tolerance.allowed(dtype, sizes)
            self._rounding = max(self._rounding, float(granted[needed].max(initial=0.0)))
        if x.any() and y.any():
            self._cosine = min(cosine(x, y), 1.0 if self._cosine is None else self._cosine)
        self._kept.append(errors if self._share == 1 else errors[self._rng.random(errors.size) < self._share])
        while self._finite * self._share > _MOST_KEPT:
            self._share /= 2
            self._kept = [part[self._rng.random(part.size) < 0.5] for part in self._kept]

    def summary(self) -> OutputError:
        errors = np.concatenate(self._kept or [np.zeros(1)])
        with np.errstate(all="ignore"):
            percentiles = dict(zip(_PERCENTILES, np.percentile(errors, _PERCENTILES).tolist(), strict=True))
        passes = math.isfinite(self.passing) and not self._unmatched
        upwards = decimal.Context(2, decimal.ROUND_UP)
        return OutputError(
            finite=self._finite,
            unmatched=self._unmatched,
            max_absolute=self._absolute,
            max_relative=self._relative,
            percentiles=percentiles,
            cosine=self._cosine,
            rounding=self._rounding,
            passing_tolerance=float(upwards.create_decimal(self.passing * (1 + 1e-9))) if passes else None,
        )
