"""Turn the scatter in a batched JAX function into an ONNX model, and check it against JAX."""

import argparse

import numpy as np
import onnxruntime
from onnxscript import FLOAT, INT32

import scatterfuncs as sf

try:
    import jax
except ModuleNotFoundError as error:
    raise SystemExit(f'{error}. This example needs JAX: pip install ".[peers]"') from None


@jax.vmap
def overlap_add(signal, starts, frames):
    """Add each frame to the signal from its start. A frame that does not fit is left out."""
    numbers = jax.lax.ScatterDimensionNumbers((1,), (), (0,))
    return jax.lax.scatter_add(signal, starts, frames, numbers, mode="drop")


def main():
    signal = np.zeros((2, 8), np.float32)
    starts = np.int32([[[0], [2], [4]], [[1], [1], [6]]])
    frames = np.ones((2, 3, 4), np.float32)

    equations = jax.make_jaxpr(overlap_add)(signal, starts, frames).eqns
    (scatter,) = [equation for equation in equations if equation.primitive.name == "scatter-add"]
    dims = sf.ScatterDims.from_jax(scatter.params["dimension_numbers"])
    print(dims)

    function = sf.xla_scatter.function(dims=dims, reduction="add")
    model = sf.to_model(function, FLOAT["B", "T"], INT32["B", "E", 1], FLOAT["B", "E", "W"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (result,) = session.run(None, {"operand": signal, "indices": starts, "updates": frames})
    np.testing.assert_array_equal(result, overlap_add(signal, starts, frames))
    print(result, "is what JAX gives")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
