"""OpenCV's resizing, colour conversion and borders."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from onnxscript import opset18 as op

import scatterfuncs as sf

_GREY = np.array([3735, 19235, 9798])  # the weights of blue, green and red, as OpenCV has them in 15 bits
_SLIVER = 1e-3  # INTER_AREA leaves out a smaller share of a pixel
_BORDERS = {
    cv2.BORDER_REPLICATE: "edge",
    cv2.BORDER_REFLECT: "symmetric",
    cv2.BORDER_REFLECT_101: "reflect",
    cv2.BORDER_WRAP: "wrap",
}


def _image(src: Any, dst: Any) -> Any:
    """OpenCV takes one channel with or without its dimension, and gives it without."""
    if dst is not None:
        raise NotImplementedError("dst is not supported; use the result")
    if src.ndim not in (2, 3) or src.dtype not in (np.uint8, np.uint16, np.int16, np.float32, np.float64):
        raise NotImplementedError(
            f"src must be an image of uint8, 16-bit integers, float32 or float64; "
            f"got {src.ndim} dimensions of {src.dtype}"
        )
    if src.size == 0:
        raise ValueError("src must not be empty")
    # A dictionary's key must be known at export, as must the number of channels, which decides the rank.
    return src[..., 0] if src.ndim == 3 and {1: True}.get(src.shape[2]) else src


def _planes(x: Any, channels: Any) -> Any:
    """Whole planes move faster than single elements. With a vector as the index, onnxruntime would undo that."""
    return x.transpose(2, 0, 1)[np.array(channels)[None]][0]


def _blended(x: Any, axis: int, places: Any, weights: Any, dtype: Any) -> Any:
    weights = weights.astype(dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return np.take(x, np.clip(places.astype(np.int64), 0, x.shape[axis] - 1), axis).astype(dtype) * weights


def _linear(x: Any, axis: int, length: Any, zoom: Any, dtype: Any, *, by_area: bool) -> Any:
    steps = np.arange(length)
    centres = steps * (1 / zoom) if by_area else (steps + 0.5) * (1 / zoom) - 0.5
    first = np.floor(centres)
    share = np.maximum(steps + 1 - (first + 1) * zoom, 0) % 1 if by_area else centres - first
    return _blended(x, axis, first, 1 - share, dtype) + _blended(x, axis, first + 1, share, dtype)


def _averaged(x: Any, axis: int, length: Any, zoom: Any, dtype: Any) -> Any:
    start = np.arange(length) * (1 / zoom)
    end = np.minimum(start + 1 / zoom, x.shape[axis])
    total = np.zeros((*x.shape[:axis], length, *x.shape[axis + 1 :]), dtype)
    for tap in range(int(np.max(np.ceil(end) - np.floor(start)))):
        places = np.floor(start) + tap
        share = np.minimum(places + 1, end) - np.maximum(places, start)
        total += _blended(x, axis, places, np.where(share > _SLIVER, share / (end - start), 0), dtype)
    return total


@sf.script()
def _resize_operator(x: Any, sizes: Any) -> Any:
    return op.Resize(x, None, None, sizes, mode="linear")


@sf.implements(cv2.resize)
def resize(
    src: Any, dsize: Any, dst: Any = None, fx: Any = 0, fy: Any = 0, interpolation: int = cv2.INTER_LINEAR
) -> Any:
    if interpolation not in (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_AREA):
        raise NotImplementedError(
            f"interpolation must be INTER_NEAREST, INTER_LINEAR or INTER_AREA; got {interpolation}"
        )
    x = _image(src, dst)
    (width, height), fx, fy = (0, 0) if dsize is None else dsize, float(fx), float(fy)
    # The operator finds its places in float32, which is enough for 8 bits.
    by_operator = interpolation == cv2.INTER_LINEAR and x.dtype == np.uint8 and fx == 0
    if (fx > 0 and fy > 0) and (width <= 0 or height <= 0):
        width, height = round(x.shape[1] * fx), round(x.shape[0] * fy)
    else:
        fx, fy = width / x.shape[1], height / x.shape[0]
    if width <= 0 or height <= 0:
        raise ValueError("dsize, or else fx and fy, must give a positive width and height")
    if by_operator:
        sizes = np.array([1, height, width, *x.shape[2:], 1][:4])
        y = _resize_operator(np.atleast_3d(x)[None].astype(np.float32), sizes)
        return (y + 0.5).astype(np.uint8).reshape(height, width, *x.shape[2:])
    if (height, width) == x.shape[:2]:  # which OpenCV copies
        fx = fy = 1.0
    dtype = np.promote_types(x.dtype, np.float32)
    if interpolation == cv2.INTER_NEAREST:
        rows, columns = (np.arange(height) * (1 / fy)).astype(int), (np.arange(width) * (1 / fx)).astype(int)
        return x.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    if interpolation == cv2.INTER_AREA and fx <= 1 and fy <= 1:
        y = _averaged(_averaged(x, 0, height, fy, dtype), 1, width, fx, dtype)
    else:
        by_area = interpolation == cv2.INTER_AREA
        y = _linear(_linear(x, 0, height, fy, dtype, by_area=by_area), 1, width, fx, dtype, by_area=by_area)
    return (y if x.dtype.kind == "f" else np.rint(y)).astype(x.dtype, order="C")


@sf.implements(cv2.cvtColor)
def cvt_color(src: Any, code: int, dst: Any = None) -> Any:
    x = _image(src, dst)
    if code not in (cv2.COLOR_BGR2RGB, cv2.COLOR_BGR2GRAY, cv2.COLOR_RGB2GRAY, cv2.COLOR_GRAY2BGR):
        raise NotImplementedError(f"code must convert among RGB, BGR and GRAY; got {code}")
    if x.dtype in (np.int16, np.float64):
        raise TypeError(f"src must be uint8, uint16 or float32; got {x.dtype}")
    if (x.ndim == 2) != (code == cv2.COLOR_GRAY2BGR) or (x.ndim == 3 and x.shape[2] not in (3, 4)):
        raise ValueError(
            f"src must have one channel if it is grey, and else three or four; got the shape {x.shape}"
        )
    if code == cv2.COLOR_GRAY2BGR:
        return np.stack([x, x, x], -1)
    if code == cv2.COLOR_BGR2RGB:
        return _planes(x, [2, 1, 0]).transpose(1, 2, 0).copy()
    order = 1 if code == cv2.COLOR_BGR2GRAY else -1
    if x.dtype == np.float32:
        return x[..., :3] @ np.array([0.114, 0.587, 0.299], np.float32)[::order]
    weights = (_GREY[::order] / 2**15).astype(np.float32 if x.dtype == np.uint8 else np.float64)
    return (x[..., :3] @ weights + 0.5).astype(x.dtype)


@sf.implements(cv2.copyMakeBorder)
def copy_make_border(
    src: Any, top: Any, bottom: Any, left: Any, right: Any, borderType: int, dst: Any = None, value: Any = 0
) -> Any:
    x = _image(src, dst)
    widths = [(top, bottom), (left, right), (0, 0)][: x.ndim]
    if borderType in _BORDERS:
        return np.pad(x, widths, _BORDERS[borderType])  # type: ignore[call-overload]
    if borderType != cv2.BORDER_CONSTANT:
        raise NotImplementedError(
            f"borderType must be CONSTANT, REPLICATE, REFLECT, REFLECT_101 or WRAP; got {borderType}"
        )
    if np.size(value) > 4 or (x.ndim == 3 and x.shape[2] > 4):
        raise NotImplementedError("with BORDER_CONSTANT, value and src must have at most four channels")
    # As in OpenCV, one number is the first channel's alone.
    colour = np.append(0 if value is None else value, np.zeros(4))[: x.shape[2] if x.ndim == 3 else 1]
    if x.dtype.kind != "f":
        colour = np.clip(np.rint(colour), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    if x.ndim == 2:
        return np.pad(x, widths, constant_values=colour[0])
    planes = _planes(x, np.arange(x.shape[2]))
    framed = [np.pad(planes[k], widths[:2], constant_values=colour[k]) for k in range(x.shape[2])]
    return np.stack(framed).transpose(1, 2, 0).copy()
