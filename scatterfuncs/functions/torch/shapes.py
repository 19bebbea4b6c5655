"""torch's conventions for shapes: a 0-d tensor counts as a vector of one element, and tensors broadcast."""

from __future__ import annotations

import itertools

from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import Shape, shape_text
from scatterfuncs.scripting import Tensor, template


@template
def at_least_vector(x: Tensor) -> Tensor:
    """`x`, with one dimension if it has none."""
    shape = op.Shape(x)
    padded = op.Slice(op.Concat(shape, [1], axis=0), [0], op.Max(op.Shape(shape), 1))
    return op.Reshape(x, padded, allowzero=1)


def vector_shape(spec: Spec) -> Shape | None:
    """The shape that `at_least_vector` gives."""
    return (1,) if spec.rank == 0 else spec.shape


def check_dim(dim: int, input: Spec) -> None:
    if (shape := vector_shape(input)) is not None and not -len(shape) <= dim < len(shape):
        raise ValueError(
            f"dim must be in [{-len(shape)}, {len(shape)}), as input has rank {input.rank}; got {dim}"
        )


def broadcast_shapes(names: str, *shapes: Shape) -> Shape:
    """The shape that `shapes` broadcast to, as far as it is known."""
    result: list[int | None] = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        known = set(sizes) - {1, None}
        if len(known) > 1:
            raise ValueError(f"{names} must broadcast together; got {', '.join(map(shape_text, shapes))}")
        result.insert(0, known.pop() if known else None if None in sizes else 1)
    return result
