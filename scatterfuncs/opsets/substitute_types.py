"""The types in which an operator can do the work of another type and give the same values."""

from __future__ import annotations

import dataclasses
import enum

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType as T

from scatterfuncs.graph.editing import Builder

_INT64 = np.iinfo(np.int64)

# Narrowest first. Integers never travel as floats: sums would round, and would not wrap.
_WIDER: dict[T, tuple[T, ...]] = {
    T.BOOL: (T.UINT8, T.INT32, T.INT64),
    T.INT8: (T.INT32, T.INT64),
    T.INT16: (T.INT32, T.INT64),
    T.INT32: (T.INT64,),
    T.UINT8: (T.INT32, T.UINT32, T.INT64),
    T.UINT16: (T.INT32, T.UINT32, T.INT64),
    T.UINT32: (T.INT64,),
    T.FLOAT16: (T.FLOAT,),
    T.BFLOAT16: (T.FLOAT,),
}

_MOVING = frozenset(
    [
        "Col2Im",
        "Compress",
        "ConstantOfShape",
        "DepthToSpace",
        "Equal",
        "Expand",
        "EyeLike",
        "OneHot",
        "Pad",
        "ReverseSequence",
        "Size",
        "SpaceToDepth",
        "Tile",
        "Trilu",
        "Where",
    ]
)
_SCATTERS = frozenset(("ScatterElements", "ScatterND"))
_MODULAR = frozenset(
    ["Add", "CumProd", "CumSum", "Einsum", "MatMul", "Mul", "Neg", "ReduceProd", "ReduceSum", "Sub"]
)
_ORDERING = frozenset(
    [
        "ArgMax",
        "ArgMin",
        "Clip",
        "Greater",
        "GreaterOrEqual",
        "Less",
        "LessOrEqual",
        "Max",
        "Min",
        "ReduceMax",
        "ReduceMin",
        "TopK",
        "Unique",
    ]
)
# These need the integer itself, not just its bits or its rank.
_EXACT = frozenset(["Abs", "Div", "Mod", "Pow", "Range", "ReduceL1", "ReduceMean", "Relu", "Sign"])
# These ask a question whose answer a lossy cast still keeps.
_PREDICATES = {"IsInf": T.FLOAT, "IsNaN": T.FLOAT, "NonZero": T.BOOL}


class Coding(enum.Enum):
    """How a value is written in its carrier."""

    CAST = enum.auto()
    """A plain cast. From uint64 to int64 it keeps the bits."""
    ORDERED = enum.auto()
    """uint64 as int64 with the sign bit flipped, which keeps the order."""
    SATURATED = enum.auto()
    """uint64 as int64, where a huge index must stay out of range and not turn negative."""


@dataclasses.dataclass(frozen=True)
class Carrier:
    """Values of type `original`, travelling through an operator as `dtype`."""

    original: T
    dtype: T
    coding: Coding = Coding.CAST

    def encode(self, build: Builder, value: ir.Value) -> ir.Value:
        if self.dtype == self.original:
            return value
        if self.coding is Coding.SATURATED:
            value = build.op("Min", value, build.constant(_INT64.max, T.UINT64))
        return self._flip(build, build.cast(value, self.dtype))

    def decode(self, build: Builder, value: ir.Value) -> ir.Value:
        if self.dtype == self.original:
            return value
        return build.cast(self._flip(build, value), self.original)

    def _flip(self, build: Builder, value: ir.Value) -> ir.Value:
        return build.op("Add", value, build.constant(_INT64.min)) if self.coding is Coding.ORDERED else value


def carriers(op_type: str, dtype: T, admitted: frozenset[T]) -> list[Carrier]:
    """The ways to take `dtype` through an operand that admits these types, cheapest first."""
    wider = [Carrier(dtype, other) for other in _WIDER.get(dtype, ())]
    if admitted <= {T.INT32, T.INT64}:  # an index or a size
        if dtype == T.UINT64:
            wider = [Carrier(dtype, T.INT64, Coding.SATURATED)]
        elif not dtype.is_integer():
            wider = []
    elif op_type == "NonZero" or (op_type in _PREDICATES and (dtype.is_integer() or dtype == T.BOOL)):
        wider = [Carrier(dtype, _PREDICATES[op_type])]
    elif dtype.is_floating_point():
        pass
    elif dtype == T.UINT64 and op_type in _ORDERING:
        wider = [Carrier(dtype, T.INT64, Coding.ORDERED)]
    elif dtype == T.UINT64 and op_type in _MOVING | _MODULAR | {"Pow"}:
        wider = [Carrier(dtype, T.INT64)]
    elif op_type.startswith("Reduce") and op_type not in _ORDERING:
        # onnxruntime's int32 sums and products saturate.
        wider = wider[-1:] if op_type in _MODULAR | _EXACT else []
    elif op_type not in _MOVING | _SCATTERS | _MODULAR | _ORDERING | _EXACT:
        wider = []
    return [Carrier(dtype, dtype), *wider]
