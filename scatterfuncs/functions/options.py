"""The vocabulary of the variants' options."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from scatterfuncs.functions.reductions import ALIASES


def one_of(*words: str) -> Callable[[str, Any], str]:
    """A parser for an option that is one of `words`, or an alias of a reduction among them."""
    aliases = {alias: word for alias, word in ALIASES.items() if word in words}
    accepted = ", ".join(words) + (f" (or the aliases {', '.join(aliases)})" if aliases else "")

    def parse(name: str, value: Any) -> str:
        if not isinstance(value, str) or aliases.get(value, value) not in words:
            raise ValueError(f"{name} must be one of {accepted}; got {value!r}")
        return aliases.get(value, str(value))

    return parse


def number(name: str, value: Any) -> int | float:
    """A parser for a scalar option. Equal numbers get one form, so that they select one function."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number; got {value!r}")
    if isinstance(value, numbers.Integral):
        return int(value)
    real = float(value)
    negative_zero = real == 0 and math.copysign(1, real) < 0
    return int(real) if real.is_integer() and abs(real) < 2**64 and not negative_zero else real
