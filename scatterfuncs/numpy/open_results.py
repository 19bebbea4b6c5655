"""The results that NumPy leaves open, each with the call that gives the one an export gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

SETTLED: dict[Any, Callable[..., Any]] = {
    np.empty: np.zeros,
    np.empty_like: np.zeros_like,
    np.argsort: lambda a, axis=-1, *_, **__: np.argsort(a, axis, "stable"),
    np.argpartition: lambda a, kth, axis=-1, *_, **__: np.argsort(a, axis, "stable"),
    np.partition: lambda a, kth, axis=-1, *_, **__: np.sort(a, axis),
}
