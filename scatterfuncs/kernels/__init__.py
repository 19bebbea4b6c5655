"""Native onnxruntime kernels that run in place of the primitives' bodies, in the same ONNX file."""

from scatterfuncs.export.kernel_library import library_path
from scatterfuncs.kernels.placements import Placement, report
from scatterfuncs.kernels.sessions import session

__all__ = ["Placement", "library_path", "report", "session"]
