"""XLA's general scatter, to which JAX and TensorFlow lower theirs."""

from scatterfuncs.functions.xla.dims import ScatterDims
from scatterfuncs.functions.xla.variants import dynamic_update_slice, xla_scatter

__all__ = ["ScatterDims", "dynamic_update_slice", "xla_scatter"]
