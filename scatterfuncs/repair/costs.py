"""What each fix costs, in words. `lint` builds nothing, so the counts are round figures, without Constants."""

from __future__ import annotations

import math

from scatterfuncs.analysis.facts import Array, Fact
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.functions.reductions import SELECTING
from scatterfuncs.lowering.gpu import is_integer
from scatterfuncs.lowering.portable import MOST_GATHERED_ROWS
from scatterfuncs.lowering.targets import Target
from scatterfuncs.repair.replacing import Scatter

NOTHING = "the fix adds no operator"


def casts(count: int) -> str:
    return f"the fix adds {count} Cast operator{'s' * (count != 1)}"


def _is_gathered(positions: Array, data: Fact) -> bool:
    rows = math.prod((data.shape or ())[: positions.shape[1]])
    return isinstance(rows, int) and rows <= MOST_GATHERED_ROWS


def of_replacing(scatter: Scatter, facts: Shapes, *, target: Target, sorts: bool, has_reduction: bool) -> str:
    """`sorts` says whether the sorted strategy may be built, and `has_reduction` whether the opset has it."""
    node = scatter.node
    fixed = all(isinstance(facts[value].size, int) for value in node.inputs)
    if scatter.block is not None:
        count = 2 + max(len(scatter.block.spans), 1) * (3 if fixed else 25)
        return f"the fix takes about {count} operators, such as Slice, Concat and Gather, and no scatter"
    integers = target.suits_gpus and scatter.reduction != "none" and is_integer(facts[node.inputs[0]])
    if not target.has_reductions or not has_reduction or integers:
        if scatter.positions is not None and _is_gathered(scatter.positions, facts[node.inputs[0]]):
            return "the fix takes about 10 operators, such as Gather and Concat, and no scatter"
        rows = facts[scatter.rows.index if scatter.rows else node.inputs[1]].size
        steps = rows.bit_length() if isinstance(rows, int) and scatter.reduction != "none" else 1
        count = 25 if scatter.unique else 40 + 10 * steps if fixed else 100
        kinds = "Gather" if scatter.unique else "TopK" if fixed else "TopK and Loop"
        price = "may leave a scatter, and may be several times slower"
        return f"the fix takes up to about {count} operators, such as {kinds}, {price}"
    if sorts and scatter.reduction != "none":
        count, kinds = (70, "TopK, NonZero and Loop") if fixed else (90, "If, TopK, NonZero and Loop")
    else:
        count, kinds = (
            (10, "ScatterElements") if fixed else (30, "If and ScatterElements" if sorts else "Expand")
        )
    price = ""
    if node.op_type == "ScatterND" and not target.exact_scatter_nd:
        price = ", and exactness may take several times as long as the ScatterND"
    elif scatter.reduction in SELECTING and not fixed:
        price = ", and keeping NaN takes longer for small inputs"
    return f"the fix takes about {count} operators, such as {kinds}{price}"
