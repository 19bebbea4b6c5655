"""How to say the same thing on the other side of each opset in which an operator changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.analysis.call_sites import CallSites
from scatterfuncs.analysis.element_types import Types
from scatterfuncs.analysis.facts import constant_tensor
from scatterfuncs.functions.reductions import has_reduction
from scatterfuncs.graph.editing import Builder, Names, Replacement

FLOORED_FLOAT_MOD_OPSET = 28
"""The opset from which Mod with fmod=0 is valid on floats."""

_SCATTER_FUNCTIONS = {"ScatterND": "scatter_nd", "ScatterElements": "scatter_elements"}


class NoEquivalentError(Exception):
    """The target opset cannot say what the node says. The message gives the reason."""


class Adaptation(Replacement):
    """A replacement that also knows the opset it is for, and the constants."""

    def __init__(
        self, node: ir.Node, names: Names, opset: int, types: dict[ir.Value, DataType], calls: CallSites
    ) -> None:
        super().__init__(node, names, types)
        self.opset, self.calls = opset, calls

    def attribute(self, name: str, default: Any = None) -> Any:
        attribute = self.calls.attribute(self.node, name)
        return default if attribute is None else attribute.value

    def operand(self, position: int) -> ir.Value | None:
        return self.node.inputs[position] if position < len(self.node.inputs) else None


Outputs = Sequence[ir.Value] | None
"""The values that replace the node's outputs, or None if the node stays."""


def _axes_to_input(build: Adaptation) -> Outputs:
    axes = build.attribute("axes")
    return build.again(build.operand(0), *([build.constant(axes)] if axes else []), axes=None)


def _axes_to_attribute(build: Adaptation) -> Outputs:
    data, axes = build.operand(0), build.calls.integers(build.operand(1))
    if not axes and build.attribute("noop_with_empty_axes"):
        # Not Identity: ReduceL1 and its kin still apply their element-wise step.
        data = build.op("Unsqueeze", data, build.constant([0]))
        return build.again(data, axes=[0], keepdims=0, noop_with_empty_axes=None)
    return build.again(data, axes=axes or None, noop_with_empty_axes=None)


def _slice_shape(build: Adaptation) -> Outputs:
    start, end = build.attribute("start", 0), build.attribute("end")
    (shape,) = build.again(build.operand(0), start=None, end=None)
    return [shape if (start, end) == (0, None) else build.slice(shape, start, end)]


def _reshape_without_allowzero(build: Adaptation) -> Outputs:
    data, shape = build.node.inputs
    constant = constant_tensor(shape)
    if not build.attribute("allowzero") or (constant is not None and constant.numpy().all()):
        return build.again(data, shape, allowzero=None)
    stand_in, emptied = shapes_without_zeros(build, shape)
    return [build.op("Expand", *build.again(data, stand_in, allowzero=None), emptied)]


def shapes_without_zeros(build: Builder, shape: ir.Value | None) -> tuple[ir.Value, ir.Value]:
    """The shapes for a Reshape and then an Expand, which together do what `allowzero` does."""
    # A 0 would copy a dimension. Ask for -1 at the first 0 and 1 at the others, then expand those to 0.
    one = build.constant(1)
    is_zero = build.cast(build.op("Equal", shape, build.constant(0)), DataType.INT64)
    is_first = build.op("Equal", build.op("CumSum", is_zero, build.constant(0)), one)
    stand_in = build.op("Mul", is_zero, build.op("Where", is_first, build.constant(-1), one))
    return build.op("Add", shape, stand_in), build.op("Sub", one, is_zero)


def _pool_without_ceil_mode(build: Adaptation) -> Outputs:
    """From opset 22, `ceil_mode` drops a window that starts in the right padding.

    Rounding down gives the same windows if that padding grows by the stride less 1, but stays below a window.
    """
    if not build.attribute("ceil_mode") or build.attribute("auto_pad", "NOTSET") != "NOTSET":
        return None
    kernel = np.array(build.attribute("kernel_shape"))
    strides, dilations = (np.array(build.attribute(name, 1)) for name in ("strides", "dilations"))
    begins, ends = np.reshape(build.attribute("pads", [0, 0] * len(kernel)), (2, -1))
    window = (kernel - 1) * dilations + 1
    # Before opset 19, some runtimes also count what a last window has beyond the padding.
    if (ends + strides <= window).all() and not build.attribute("count_include_pad"):
        return None
    x, grown = build.operand(0), np.minimum(ends + strides, window) - 1
    if build.attribute("count_include_pad"):  # the padding that is added here must not count
        x = build.op("Pad", x, build.constant([0, 0, *begins.tolist(), 0, 0, *ends.tolist()]))
        begins, grown = 0 * begins, grown - ends
    if (grown >= kernel).any():
        raise NoEquivalentError("with these dilations, that opset keeps a window that starts in the padding")
    return build.again(x, ceil_mode=None, count_include_pad=None, pads=[*begins.tolist(), *grown.tolist()])


def _broadcast_mask(build: Adaptation) -> Outputs:
    """From opset 24, a mask whose last axis is short is padded with -inf."""
    query, key, value, mask, past_key = map(build.operand, range(5))
    if mask is None:
        return None
    length = build.op("Shape", key, start=-2, end=-1)
    if past_key is not None:
        length = build.op("Add", length, build.op("Shape", past_key, start=-2, end=-1))
    return build.again(query, key, value, build.op("Expand", mask, length), *build.node.inputs[4:])


def _cast(build: Adaptation) -> Outputs:
    like = build.operand(1)
    if like not in build.types:
        raise NoEquivalentError("the type that it casts to is not known")
    return build.again(build.operand(0), op_type="Cast", to=int(build.types[like]))


def _count_parts(build: Adaptation) -> Outputs:
    return None if build.operand(1) else build.again(build.operand(0), num_outputs=len(build.node.outputs))


def _size_parts(build: Adaptation) -> Outputs:
    data, parts = build.operand(0), len(build.node.outputs)
    if build.operand(1):
        return build.again(*build.node.inputs, num_outputs=None)
    # Each part has the length rounded up, except the last, which takes what is left.
    length = build.op("Gather", build.op("Shape", data), build.constant([build.attribute("axis", 0)]))
    size = build.op("Div", build.op("Add", length, build.constant(parts - 1)), build.constant(parts))
    last = build.op("Sub", length, build.op("Mul", size, build.constant(parts - 1)))
    return build.again(data, build.op("Concat", *[size] * (parts - 1), last, axis=0), num_outputs=None)


def _pad_every_axis(build: Adaptation) -> Outputs:
    data, pads, fill, axes = map(build.operand, range(4))
    if axes is not None:
        rank = build.op("Shape", build.op("Shape", data))
        begins = build.op("Mod", build.cast(axes, DataType.INT64), rank)
        places = build.op("Concat", begins, build.op("Add", begins, rank), axis=0)
        zeros = build.op("Expand", build.constant(0), build.op("Add", rank, rank))
        pads = build.op("ScatterElements", zeros, places, pads)
    return build.again(data, pads, *([fill] if fill else []))


def _check_reduction(build: Adaptation) -> Outputs:
    reduction = build.attribute("reduction", "none")
    if not has_reduction(build.opset, reduction):
        function = _SCATTER_FUNCTIONS[build.node.op_type]
        raise NoEquivalentError(
            f"that opset has no reduction {reduction!r}; scatterfuncs.{function} works in every opset"
        )
    return build.again(*build.node.inputs, reduction=None) if reduction == "none" else None


def _no_tensor_scatter(build: Adaptation) -> Outputs:
    raise NoEquivalentError("that opset lacks the operator; scatterfuncs.tensor_scatter works in every opset")


def truncate_float_mod(node: ir.Node, types: Types) -> bool:
    """Give a Mod on floats the only `fmod` that older opsets allow. Returns whether it changed."""
    if node.op_type != "Mod" or not any(types[v].is_floating_point() for v in node.inputs if v in types):
        return False
    if "fmod" in node.attributes and node.attributes["fmod"].value == 1:
        return False
    node.attributes["fmod"] = ir.AttrInt64("fmod", 1)
    return True


def _keep_truncated_mod(build: Adaptation) -> Outputs:
    truncate_float_mod(build.node, build.types)
    return None


def _floor_mod(build: Adaptation) -> Outputs:
    dividend, divisor = build.node.inputs
    if (
        build.attribute("fmod")
        or dividend not in build.types
        or not build.types[dividend].is_floating_point()
    ):
        return None
    dtype = build.types[dividend]
    zero = build.constant(0, dtype)
    (rest,) = build.again(dividend, divisor, fmod=1)
    opposed = build.op("Less", build.op("Mul", build.op("Sign", rest), build.op("Sign", divisor)), zero)
    floored = build.op("Where", opposed, build.op("Add", rest, divisor), rest)
    # The result has the divisor's sign, even where it is zero.
    return [build.op("Mul", build.op("Abs", floored), build.op("Sign", divisor))]


def _dft_axis_to_input(build: Adaptation) -> Outputs:
    return build.again(
        build.operand(0), build.operand(1), build.constant(build.attribute("axis", 1)), axis=None
    )


def _dft_axis_to_attribute(build: Adaptation) -> Outputs:
    (axis,) = build.calls.integers(build.operand(2)) or [-2]
    return build.again(*build.node.inputs[:2], axis=axis)


def _keep_roi_corners(build: Adaptation) -> Outputs:
    return build.again(*build.node.inputs, coordinate_transformation_mode="output_half_pixel")


def _require_roi_corners(build: Adaptation) -> Outputs:
    if build.attribute("coordinate_transformation_mode") != "output_half_pixel":
        raise NoEquivalentError("that opset has only coordinate_transformation_mode='output_half_pixel'")
    return build.again(*build.node.inputs, coordinate_transformation_mode=None)


def _require_inference(build: Adaptation) -> Outputs:
    if any(output.name for output in build.node.outputs[1:]):
        raise NoEquivalentError("its training outputs mean something else in that opset")
    return None


def _require_optional(build: Adaptation) -> Outputs:
    operand = build.operand(0)
    if operand is None or isinstance(operand.type, ir.TensorType | ir.SequenceType):
        raise NoEquivalentError("in that opset its input must be an optional")
    return None


def _rank(value: ir.Value | None) -> int | None:
    return None if value is None or value.shape is None else len(value.shape)


def _known_type(build: Adaptation) -> DataType:
    if (operand := build.operand(0)) not in build.types:
        raise NoEquivalentError("its element type is not known")
    return build.types[operand]


def _gemm_of_any_rank(build: Adaptation) -> Outputs:
    a, b, c = map(build.operand, range(3))
    alpha, beta, rank = build.attribute("alpha", 1.0), build.attribute("beta", 1.0), _rank(a)
    if rank == 2:
        # From opset 29 a beta of 0 also hides a NaN in C.
        return build.again(a, b) if c and not beta else None

    def scaled(value: ir.Value, factor: float) -> ir.Value:
        if factor == 1:
            return value
        if (dtype := _known_type(build)).is_integer() and not factor.is_integer():
            raise NoEquivalentError("that opset takes only an A of rank 2")
        return build.op("Mul", value, build.constant(factor, dtype))

    if build.attribute("transA") and rank != 1:
        if rank is None:
            raise NoEquivalentError("that opset takes only an A of rank 2, and the rank of A is not known")
        a = build.op("Transpose", a, perm=[*range(rank - 2), rank - 1, rank - 2])
    if build.attribute("transB"):
        b = build.op("Transpose", b, perm=[1, 0])
    (product,) = build.again(a, b, op_type="MatMul", alpha=None, beta=None, transA=None, transB=None)
    product = scaled(product, alpha)
    return [build.op("Add", product, scaled(c, beta)) if c and beta else product]


def _shift_out_to_zero(build: Adaptation) -> Outputs:
    """Before opset 28, a shift by the type's width or more is undefined."""
    dtype = _known_type(build)
    if dtype.is_signed():
        raise NoEquivalentError(f"that opset's operator does not take {dtype.name.lower()}")
    is_within = build.op("Less", build.operand(1), build.constant(dtype.bitwidth, dtype))
    return [build.op("Mul", *build.again(*build.node.inputs), build.cast(is_within, dtype))]


def _require_same_saturation(build: Adaptation) -> Outputs:
    dtype = build.types.get(build.node.outputs[0])
    if dtype in (DataType.FLOAT8E4M3FNUZ, DataType.FLOAT8E5M2FNUZ) and build.attribute("saturate", 1):
        raise NoEquivalentError(f"an infinity cast to {dtype.name.lower()} gives NaN only before opset 24")
    return None


def _grid_sample_of_images(build: Adaptation) -> Outputs:
    if _rank(build.operand(0)) not in (4, None):
        raise NoEquivalentError("that opset takes only an input of rank 4")
    return _renaming_modes({"linear": "bilinear", "cubic": "bicubic"})(build)


Adapter = Callable[[Adaptation], Outputs]


def _renaming_modes(renamed: dict[str, str]) -> Adapter:
    def adapt(build: Adaptation) -> Outputs:
        mode = build.attribute("mode")
        return build.again(*build.node.inputs, mode=renamed.get(mode, mode))

    return adapt


def _refusing(name: str, value: str) -> Adapter:
    def adapt(build: Adaptation) -> Outputs:
        if build.attribute(name) == value:
            raise NoEquivalentError(f"that opset has no {name}={value!r}")
        return None

    return adapt


_REDUCERS = [
    f"Reduce{kind}" for kind in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]
]

UP: dict[tuple[str, int], Adapter] = {
    **{(op_type, 18): _axes_to_input for op_type in _REDUCERS},
    ("Attention", 24): _broadcast_mask,
    ("BatchNormalization", 14): _require_inference,
    ("Cast", 24): _require_same_saturation,
    ("CastLike", 24): _require_same_saturation,
    ("DFT", 20): _dft_axis_to_input,
    ("GridSample", 20): _renaming_modes({"bilinear": "linear", "bicubic": "cubic"}),
    ("Mod", FLOORED_FLOAT_MOD_OPSET): _keep_truncated_mod,
    ("RoiAlign", 16): _keep_roi_corners,
    ("Split", 18): _count_parts,
}
"""By operator and version: what a node needs on reaching that version from below."""

DOWN: dict[tuple[str, int], Adapter] = {
    **{(op_type, 18): _axes_to_attribute for op_type in _REDUCERS},
    **{(op_type, version): _check_reduction for op_type in _SCATTER_FUNCTIONS for version in (16, 18, 29)},
    ("AveragePool", 22): _pool_without_ceil_mode,
    ("BatchNormalization", 14): _require_inference,
    ("BitShift", 28): _shift_out_to_zero,
    ("Cast", 24): _require_same_saturation,
    ("CastLike", 15): _cast,
    ("CastLike", 24): _require_same_saturation,
    ("DFT", 20): _dft_axis_to_attribute,
    ("Gemm", 29): _gemm_of_any_rank,
    ("GridSample", 20): _grid_sample_of_images,
    ("MaxPool", 22): _pool_without_ceil_mode,
    ("Mod", FLOORED_FLOAT_MOD_OPSET): _floor_mod,
    ("OptionalGetElement", 18): _require_optional,
    ("OptionalHasElement", 18): _require_optional,
    ("Pad", 18): _pad_every_axis,
    ("Pad", 19): _refusing("mode", "wrap"),
    ("Reshape", 14): _reshape_without_allowzero,
    ("Resize", 19): _refusing("coordinate_transformation_mode", "half_pixel_symmetric"),
    ("RoiAlign", 16): _require_roi_corners,
    ("Shape", 15): _slice_shape,
    ("Split", 18): _size_parts,
    ("TensorScatter", 24): _no_tensor_scatter,
}
"""By operator and version: what a node needs on going below that version."""
