"""Checks that the variants share. Each passes on whatever is not yet known."""

from __future__ import annotations

from collections.abc import Sequence

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import BoundsError

Shape = Sequence[int | None]


def shape_text(shape: Shape) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def differ(a: Shape, b: Shape) -> bool:
    """Whether two shapes are known to be different."""
    return len(a) != len(b) or any(
        x != y for x, y in zip(a, b, strict=True) if x is not None and y is not None
    )


def check_shape(name: str, spec: Spec, expected: Shape | None, described: str) -> None:
    if spec.shape is not None and expected is not None and differ(spec.shape, expected):
        raise ValueError(
            f"{name} must have {described}, {shape_text(expected)}; got {shape_text(spec.shape)}"
        )


def check_axis(name: str, axis: int, of: str, spec: Spec) -> None:
    if spec.rank == 0:
        raise ValueError(f"{of} must have at least one dimension; got a scalar")
    if spec.rank is not None and not -spec.rank <= axis < spec.rank:
        raise ValueError(
            f"{name} must be in [{-spec.rank}, {spec.rank}), as {of} has rank {spec.rank}; got {axis}"
        )


def check_bounds(name: str, spec: Spec, size: int | None, *, negative: bool = True) -> None:
    """Indices must address a dimension of `size`, counting from its end too if `negative`."""
    if spec.value is None or size is None or not spec.value.size:
        return
    lowest = -size if negative else 0
    for extreme in (int(spec.value.min()), int(spec.value.max())):
        if not lowest <= extreme < size:
            raise BoundsError(f"{name} must be in [{lowest}, {size}); got {extreme}")


def check_float(name: str, spec: Spec) -> None:
    if spec.dtype is not None and not spec.dtype.is_floating_point():
        raise TypeError(f"{name} must have a floating-point type; got {spec.type_name}")
