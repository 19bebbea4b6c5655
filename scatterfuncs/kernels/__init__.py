"""Native onnxruntime kernels that run in place of the primitives' bodies, in the same ONNX file."""

from scatterfuncs.kernels.library import library_path
from scatterfuncs.kernels.sessions import session

__all__ = ["library_path", "session"]
