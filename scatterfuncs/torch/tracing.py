"""What torch knew of a value while it traced the model, and did not write into the graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from scatterfuncs.lowering.onnxruntime.sorted_rows import may_pay

_SCATTERS = ("aten.scatter", "aten.index_add", "aten.index_reduce")


def traced(value: Any) -> Any:
    """The fake tensor from which the exporter took the type of `value`; None if a translation made the value."""
    node = (value.producer() or value).meta.get("node")
    tensor = None if node is None else node.meta["val"]
    return tensor[value.index()] if isinstance(tensor, Sequence) else tensor


def stays_small(updates: Any) -> bool:
    """Whether `updates` has a size that is not fixed, but has a limit below which sorting never pays.

    A mask selects no more rows than it has, and a user's `Dim` may have a `max`.
    """
    if updates.shape is None or updates.shape.is_static() or (tensor := traced(updates)) is None:
        return False
    limits = [
        n if isinstance(n, int) else n.node.shape_env.bound_sympy(n.node.expr).upper for n in tensor.shape
    ]
    return all(isinstance(n, int) or n.is_Integer for n in limits) and not may_pay(
        math.prod(map(int, limits)), 1, 0
    )


def may_share(index: Any) -> bool:
    """Whether more than one scatter of rows takes integers that are computed from `index`."""
    if (start := (index.producer() or index).meta.get("node")) is None:
        return True
    pending, seen, scatters = [start], {start}, 0
    for node in pending:
        for user in node.users.keys() - seen:
            seen.add(user)
            result = user.meta.get("val")
            if str(user.target).startswith(_SCATTERS) and result.dim() > 1:
                scatters += 1
            elif isinstance(result, Sequence) or "int" in str(getattr(result, "dtype", "")):
                pending.append(user)
    return scatters > 1
