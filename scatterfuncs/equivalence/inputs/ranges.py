"""Keeps generated values within the caller's ranges, and attention masks at 0 and 1."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from scatterfuncs.equivalence.compared_model import Side
from scatterfuncs.equivalence.inputs.roles import input_behind
from scatterfuncs.equivalence.inputs.user_inputs import input_names
from scatterfuncs.equivalence.model.floats import float_info
from scatterfuncs.equivalence.model.formatting import listed
from scatterfuncs.equivalence.model.graphs import Graph
from scatterfuncs.equivalence.model.signatures import dimensions, element_type, leaf_type, type_name

Bounds = tuple[float, float]
_MASKING = 1e4
"""The least factor by which exporters turn `1 - mask` into a bias that Softmax ignores."""


def check_ranges(ranges: Mapping[str, Bounds], graph: Graph) -> None:
    for name, bounds in ranges.items():
        if name not in graph.inputs:
            raise ValueError(
                f"ranges must name inputs of a ({listed(graph.required) or 'none'}); got {name!r}"
            )
        element = element_type(leaf_type(graph.declared[name])) if name in graph.declared else 0
        if element and _representable(bounds, onnx.helper.tensor_dtype_to_np_dtype(element)) is None:
            raise ValueError(
                f"ranges[{name!r}] must include a value of the type {type_name(element)}; got {bounds}"
            )


def _representable(bounds: Bounds, dtype: np.dtype) -> tuple[Any, Any] | None:
    """The lowest and highest value of the type within `bounds`, if there are any."""
    if dtype.kind in "Oc":
        return None
    if info := float_info(dtype):
        low, high = np.clip(np.array(bounds, float), float(info.min), float(info.max)).astype(dtype)
        low = low if float(low) >= bounds[0] else np.nextafter(low, info.max)
        high = high if float(high) <= bounds[1] else np.nextafter(high, info.min)
        return (float(low), float(high)) if bounds[0] <= float(low) <= float(high) <= bounds[1] else None
    least, most = (0, 1) if dtype.kind == "b" else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    start, stop = max(math.ceil(bounds[0]), int(least)), min(math.floor(bounds[1]), int(most))
    return (start, stop) if start <= stop else None


def _masks(side: Side) -> set[str]:
    """The inputs whose difference from 1 is scaled to a vast bias, or taken as a condition."""
    form, terms = side.form, side.terms

    def number(term: int) -> float:
        tensor = terms.tensors.get(term)
        is_number = tensor and tensor.size == 1 and tensor.proto.data_type != onnx.TensorProto.STRING
        return float(abs(tensor.array().item())) if tensor and is_number else 0.0

    found = set()
    for key in form.nodes:
        term = terms[key]
        scales = term.op == "Mul" and any(number(operand) >= _MASKING for operand in term.operands)
        if scales or (term.op == "Cast" and terms.types[key] == onnx.TensorProto.BOOL):
            for operand in term.operands:
                inverted = terms[input_behind(terms, operand)]
                if inverted.op == "Sub" and 1 in map(number, inverted.operands):
                    found |= {form.names.get(input_behind(terms, each), "") for each in inverted.operands}
    return found & set(side.graph.required)


class Ranges:
    def __init__(self, side: Side, given: Mapping[str, Bounds], rng: np.random.Generator) -> None:
        self._graph, self._rng = side.graph, rng
        self._names = input_names(side.graph)
        self._masks = _masks(side) - given.keys()
        self.bounds = {
            name: given.get(name, (0, 1)) for name in self._names if name in {*given, *self._masks}
        }

    def applied(self, values: Sequence[Any]) -> list[Any]:
        """Each value that is out of its range is replaced by one within it."""
        return [self._applied(name, value) for name, value in zip(self._names, values, strict=False)]

    def admit(self, values: Sequence[Any]) -> bool:
        return all(new is old for new, old in zip(self.applied(values), values, strict=True))

    def _applied(self, name: str, value: Any) -> Any:
        if name not in self.bounds or value is None:
            return value
        if isinstance(value, list):
            items = [self._applied(name, item) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if (bounds := _representable(self.bounds[name], value.dtype)) is None:
            return value
        low, high = bounds
        if name in self._masks:
            new = np.where((value == 0) | (value == 1), value, self._rng.random(value.shape) < 0.7)
            if (dimensions(self._graph.declared.get(name)) or [1])[-1] != 1:
                new[..., :1] = 1  # Softmax over a row that is all masked is an accident of rounding
        elif float_info(value.dtype):
            share, wide = self._rng.random(value.shape), value.astype(np.float64)
            drawn = np.clip(low * (1 - share) + high * share, low, high)
            drawn = np.where(np.isinf(wide), np.clip(wide, low, high), drawn)
            new = np.where((wide >= low) & (wide <= high), wide, drawn)
        else:
            whole = np.uint64 if value.dtype == np.uint64 else np.int64
            drawn = self._rng.integers(low, high, value.shape, whole, endpoint=True)
            new = np.where(
                (value.astype(whole) >= low) & (value.astype(whole) <= high), value.astype(whole), drawn
            )
        new = np.asarray(new).astype(value.dtype)
        return value if np.array_equal(new, value) else new
