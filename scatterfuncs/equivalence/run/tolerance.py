"""When two results count as the same."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from scatterfuncs.equivalence.model.floats import common_type, cosine, float_info, widened
from scatterfuncs.equivalence.model.formatting import element_text, value_text


def _default(dtype: np.dtype) -> tuple[float, float]:
    info = float_info(dtype)
    if info.bits <= 8:  # a step in the last place is a large part of the value
        return 0.0, 0.0
    floor = 2 * float(info.smallest_subnormal) if dtype == np.float16 else float(info.smallest_normal)
    return max(2 * float(info.eps), 1e-13), floor


@dataclasses.dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    signed_zeros: bool = False
    min_cosine: float | None = None

    @property
    def is_elementwise(self) -> bool:
        """`min_cosine` alone replaces the test of each finite element."""
        return self.min_cosine is None or (self.rtol, self.atol) != (None, None)

    def of(self, dtype: np.dtype) -> tuple[float, float]:
        rtol, atol = _default(dtype)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol

    def allowed(self, dtype: np.dtype, sizes: np.ndarray) -> np.ndarray:
        rtol, atol = self.of(dtype)
        return np.asarray(atol + rtol * sizes)

    def granted(self, dtype: np.dtype, rounding: Any) -> Any:
        """A tighter rtol shrinks the allowance for rounding too, so that 0 means exact."""
        rtol, usual = self.of(dtype)[0], _default(dtype)[0]
        return rounding * min(1.0, rtol / usual) if rounding is not None and usual and rtol else 0.0

    def mismatch(self, a: Any, b: Any, rounding: Any = None) -> str | None:
        """How two outputs differ, or None. `rounding` is a further allowance, laid out like the outputs."""
        if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():  # maps hold float32
            return self.mismatch(*(np.array([side[key] for key in a], np.float32) for side in (a, b)))
        if isinstance(a, list) and isinstance(b, list):
            if len(a) != len(b):
                return f"has {len(a)} items in a and {len(b)} in b"
            found = map(self.mismatch, a, b, rounding or [None] * len(a))
            return next((f"item {i} {how}" for i, how in enumerate(found) if how), None)
        if a is None and b is None:
            return None
        arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
        if not arrays or (dtype := common_type(a.dtype, b.dtype)) is None or a.shape != b.shape:
            return f"is {value_text(a)} in a and {value_text(b)} in b"
        wrong = self._wrong(a, b, dtype, rounding)
        if not wrong.any():
            if self.min_cosine is not None and float_info(dtype):
                similarity = cosine(*(widened(side[np.isfinite(a)]) for side in (a, b)))
                if similarity < self.min_cosine:
                    return f"has a cosine similarity of {similarity:.7g}, below {self.min_cosine}"
            return None
        if float_info(dtype) and (unmatched := wrong & ~(np.isfinite(a) & np.isfinite(b))).any():
            wrong = unmatched  # the finite ones may differ by rounding alone
        at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), a.shape))
        values = f"is {element_text(a[at])} in a and {element_text(b[at])} in b"
        if a.size == 1:
            return values
        return f"at {list(at)} {values} ({int(wrong.sum()):,} of {a.size:,} elements differ)"

    def _wrong(self, a: np.ndarray, b: np.ndarray, dtype: np.dtype, rounding: Any) -> np.ndarray:
        if float_info(a.dtype) is None:
            return np.asarray(a != b)
        x, y = widened(a), widened(b)
        with np.errstate(all="ignore"):
            close = np.isfinite(x) & np.isfinite(y)
            if self.is_elementwise:
                allowed = self.allowed(dtype, np.maximum(abs(x), abs(y))) + self.granted(dtype, rounding)
                close &= abs(x - y) <= allowed
        wrong = ~(close | (x == y) | (np.isnan(x) & np.isnan(y)))
        if self.signed_zeros:
            wrong |= (x == 0) & (y == 0) & (np.signbit(x.real) != np.signbit(y.real))
        return np.asarray(wrong)
