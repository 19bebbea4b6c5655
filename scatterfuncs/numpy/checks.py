"""What export asks of a subscript, given the facts of its node's inputs. Each passes on what is not yet known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import Fact
from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import check_bounds, shape_text

_BOOL = ir.DataType.BOOL


def check_rank(count: int, facts: Sequence[Fact]) -> None:
    if facts[0].rank is not None and count > facts[0].rank:
        raise ValueError(
            f"a subscript must cover at most the tensor's {facts[0].rank} dimensions; got {count}"
        )


def check_gather(axis: int, count: int, facts: Sequence[Fact]) -> None:
    check_rank(count, facts)
    x, index = map(Spec.of_fact, facts)
    if x.shape is not None:
        check_bounds("an index", index, x.shape[axis])


def check_call(key: str, operation: str | None, facts: Sequence[Fact]) -> None:
    """For a call of `numpy_read`, or with an `operation` of `numpy_write`."""
    x, *operands = map(Spec.of_fact, facts)
    values = operands.pop(0) if operation else None
    indices, bounds = operands[: key.count("i")], operands[key.count("i") :]
    if operation == "subtract" and x.dtype == _BOOL:
        raise TypeError("a tensor to subtract from must hold numbers; got bool")
    for index in indices:
        if index.dtype not in (None, _BOOL) and not index.dtype.is_integer():
            raise TypeError(f"an index must have an integer type or bool; got {index.type_name}")
    if any(index.dtype is None or index.shape is None for index in indices):
        return
    spans = [len(index.shape or ()) if index.dtype == _BOOL else 1 for index in indices]
    check_rank(sum(spans) + sum(map(key.count, "asrp")), facts)
    if all(s.shape is not None and None not in s.shape for s in (x, *indices)) and all(
        bound.value is not None for bound in bounds
    ):
        selected = _selected_shape(
            key, x, indices, [int(b.value.item()) for b in bounds if b.value is not None]
        )
        is_known = all(index.value is not None for index in indices if index.dtype == _BOOL)
        if values is not None and values.shape is not None and is_known:
            pairs = zip(values.shape[::-1], [*selected[::-1], *[1] * len(values.shape)], strict=False)
            if any(size not in (None, 1, needed) for size, needed in pairs):
                raise ValueError(
                    f"the values must broadcast to the shape that the subscript selects, {shape_text(selected)}; "
                    f"got {shape_text(values.shape)}"
                )


def _selected_shape(key: str, x: Spec, indices: Sequence[Spec], bounds: Sequence[int]) -> tuple[int, ...]:
    """NumPy's own answer, or its error, on elements that take no memory. An unknown index names one position."""
    parts: list[Any] = []
    tensors, numbers = iter(indices), iter(bounds)
    for letter in key:
        if letter == "i":
            index: Any = next(tensors)
            stand_in = np.zeros(index.shape, bool if index.dtype == _BOOL else np.int8)
            stand_in.flat[: int(index.dtype == _BOOL)] = 1
            parts.append(stand_in if index.value is None else index.value)
        elif letter in "sr":
            parts.append(slice(*(next(numbers) for _ in range(2 if letter == "s" else 3))))
        else:
            parts.append(next(numbers) if letter == "p" else {"a": slice(None), "n": None, "e": ...}[letter])
    shape: Any = x.shape
    return tuple(np.empty(shape, np.dtype([]))[tuple(parts)].shape)
