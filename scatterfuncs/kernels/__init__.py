"""Native onnxruntime kernels that run in place of the primitives' bodies, in the same ONNX file."""

from scatterfuncs.kernels.placements import Placement, report
from scatterfuncs.kernels.sessions import session
from scatterfuncs.runtime.kernel_library import library_path

__all__ = ["Placement", "library_path", "report", "session"]
