"""Read from the exporter's graph what makes a scatter cheaper: whole rows, a shared index, gathered updates."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.operator_types import is_operator
from scatterfuncs.functions.core.plan import plan_index
from scatterfuncs.torch.splicing import Splicer, op

_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_CONTENT_BLIND = ("aten.sym_size", "aten.new_")
_PLANS = "scatterfuncs.plans"


def row_index(input: Any, dim: int, index: Any, src: Any) -> ir.Value | None:
    """The tensor that `index` was expanded from, if scattering by `index` moves whole slices of `src` along `dim`.

    Sizes count as equal only where the exporter has given them the same number or symbol.
    """
    rank = len(input.shape)
    if rank == 0 or len(index.shape) != rank or list(index.shape) != list(src.shape):
        return None
    dim %= rank
    if any(index.shape[i] != input.shape[i] for i in range(rank) if i != dim):
        return None
    vector_shape = [index.shape[i] if i == dim else 1 for i in range(rank)]
    while index.shape is not None:
        if [1] * (rank - len(index.shape)) + list(index.shape) == vector_shape:
            return index  # type: ignore[no-any-return]
        if not is_operator(index.producer(), "Expand", "Identity"):
            break
        index = index.producer().inputs[0]
    return None


def gathered(source: Any, dim: int) -> tuple[ir.Value, ir.Value | None]:
    """A table and a vector that picks `source` from its rows, if nothing else needs `source`; or itself and None."""
    gather, rank = source.producer(), len(source.shape)
    if not is_operator(gather, "Gather") or gather.attributes.get_int("axis", 0) not in (0, -rank):
        return source, None
    table, picks = gather.inputs
    readers = [user for user in gather.meta["node"].users if not str(user.target).startswith(_CONTENT_BLIND)]
    if table.shape is None or len(table.shape) != rank or dim % rank or len(readers) > 1:
        return source, None
    # The exporter types only the results of whole aten operators.
    picks = op.Cast(picks, to=ir.DataType.INT64)
    picks.dtype = ir.DataType.INT64
    return table, picks


@dataclasses.dataclass
class _Plan:
    value: ir.Value
    width: int
    constant: ir.Node
    """Holds the width, which grows as wider rows come to share the plan."""


def shared_plan(splice: Splicer, index: Any, input: Any, dim: int) -> ir.Value | None:
    """The one plan for every scatter by these index values, or None if the rows' width is not known yet."""
    others = [size for i, size in enumerate(input.shape) if i != dim % len(input.shape)]
    if not all(isinstance(size, int) for size in others):
        return None
    width = math.prod(others)
    origin, selection = _origin(index)
    plans: dict[Hashable, _Plan] = origin.meta.setdefault(_PLANS, {})
    if selection not in plans:
        constant = op.Constant(value=ir.tensor(np.array([width], np.int64)))
        constant.dtype = ir.DataType.INT64
        plans[selection] = _Plan(splice(plan_index, index, constant), width, constant.producer())
    plan = plans[selection]
    plan.width = max(plan.width, width)
    plan.constant.attributes["value"] = ir.AttrTensor("value", ir.tensor(np.array([plan.width], np.int64)))
    return plan.value


def _origin(index: Any) -> tuple[ir.Value, Hashable]:
    """The tensor whose elements `index` holds, and which part: each layer takes `edge_index[1]` anew."""
    while is_operator(index.producer(), *_VIEWS):
        index = index.producer().inputs[0]
    gather = index.producer()
    if is_operator(gather, "Gather"):
        part = ir.convenience.get_const_tensor(gather.inputs[1])
        if part is not None and part.size == 1:
            return gather.inputs[0], (gather.attributes.get_int("axis", 0), part.numpy().item())
    return index, None
