"""The table of reductions."""

from __future__ import annotations

import dataclasses
import math


@dataclasses.dataclass(frozen=True)
class Reduction:
    """One way to merge the updates that share an index.

    Attributes:
        first_opset: The first opset in which a scatter operator's `reduction` attribute may name it.
        alias: torch's word for it.
        operator: The elementwise operator that combines two operands, if there is one.
        identity: The float that leaves every operand unchanged. An integer type takes its nearest value.
        scattered_as: The reduction that the library's scatter operators use for it, if that is another.
    """

    first_opset: int
    alias: str | None = None
    operator: str | None = None
    identity: float = 0
    scattered_as: str | None = None

    @property
    def selects(self) -> bool:
        """Whether the result is the largest or smallest operand. Runtimes lose NaN in such a reduction."""
        return math.isinf(self.identity)


REDUCTIONS = {
    "none": Reduction(16),
    "add": Reduction(16, "sum", "Add", -0.0),
    "mul": Reduction(16, "prod", "Mul", 1),
    "max": Reduction(18, "amax", "Max", -math.inf),
    "min": Reduction(18, "amin", "Min", math.inf),
    "mean": Reduction(29, scattered_as="add"),
}

COMBINERS = {name: row.operator for name, row in REDUCTIONS.items() if row.operator}
SELECTING = tuple(name for name, row in REDUCTIONS.items() if row.selects)
ALIASES = {row.alias: name for name, row in REDUCTIONS.items() if row.alias}


def has_reduction(opset: int, reduction: str) -> bool:
    """Whether a scatter operator of `opset` can do it. `none` needs no attribute, so every opset can."""
    return reduction == "none" or (reduction in REDUCTIONS and REDUCTIONS[reduction].first_opset <= opset)


def scattered_as(reduction: str) -> str:
    return REDUCTIONS[reduction].scattered_as or reduction
