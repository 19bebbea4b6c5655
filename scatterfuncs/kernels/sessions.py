"""A session in which the kernels run every scatter that they can."""

from __future__ import annotations

import os

import onnx
import onnx_ir as ir
import onnxruntime

from scatterfuncs.analysis.model_types import standard_opset
from scatterfuncs.export.pipeline import lower
from scatterfuncs.graph import marks
from scatterfuncs.graph.files import read_model
from scatterfuncs.kernels.library import library_path
from scatterfuncs.lowering.targets import KERNELS
from scatterfuncs.repair.definitions import restore_definitions
from scatterfuncs.repair.raising import raise_row_scatters


def session(
    model: onnx.ModelProto | str | os.PathLike[str], options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    """An onnxruntime session on the CPU with the kernels loaded.

    The kernels also take the scatters of whole rows that other exporters wrote, with the Gather and the Mul that
    make their updates. The model itself is not changed.

    Args:
        model: A model or the path of one.
        options: The library is registered with them.

    Raises:
        FileNotFoundError: if the package was installed without a C++ compiler.
    """
    if options is None:
        options = onnxruntime.SessionOptions()
    elif not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"options must be onnxruntime.SessionOptions or None; got {type(options).__name__}")
    library, read = library_path(), read_model(model)
    raise_row_scatters(read)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else os.fspath(model)
    if any(function.domain == marks.DOMAIN for function in read.functions.values()):
        restore_definitions(read, KERNELS)
        source = ir.to_proto(
            lower(read, target=KERNELS, opset=standard_opset(read.graph, read))
        ).SerializeToString()
        if not isinstance(model, onnx.ModelProto):
            folder = os.path.dirname(os.path.abspath(model))
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    options.register_custom_ops_library(library)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
