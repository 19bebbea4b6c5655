"""An onnxruntime session that takes and gives NumPy arrays of every element type."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir
import onnxruntime

from scatterfuncs.graph.files import loadable

_FATAL_ONLY = 4  # errors arrive as exceptions, and warnings about folding are noise
_BFLOAT16 = "tensor(bfloat16)"
_LOADED: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def load(source: bytes | str, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    """A session on the CPU that is safe to fork with."""
    _LOADED.add(session := onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]))
    return session


def _disown_threads() -> None:
    """Keep a forked child from waiting for onnxruntime's threads, which stayed with its parent."""
    for session in _LOADED:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))  # a global would be cleared at exit
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit") and not os.environ.get("ORT_DISABLE_TELEMETRY"):
        # An inherited exit handler waits for the thread of its telemetry. These two run first, the last one first.
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_threads)


class Session:
    """One loaded model.

    Args:
        model: A model or the path of one.
        threads: Threads for each operator; by default, one for each core.
        optimize: Whether onnxruntime may rewrite the graph.
        arena: Whether the session keeps the memory of one run for the next.
        library: The path of a library of kernels to register.
        bare_names: Whether that library may leave out its numbered operators, which are slow to register.
    """

    def __init__(
        self,
        model: ir.Model | onnx.ModelProto | str | os.PathLike[str],
        *,
        threads: int | None = None,
        optimize: bool = True,
        arena: bool = True,
        library: str | None = None,
        bare_names: bool = False,
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.enable_cpu_mem_arena = arena
        options.intra_op_num_threads = threads or 0
        # Otherwise idle sessions keep spinning and take the cores from whatever runs next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if bare_names:
            options.add_session_config_entry("scatterfuncs.bare_names", "1")
        if (threads or 0) > (os.cpu_count() or 1):  # a spinning thread would hold up a working one
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if library is not None:
            options.register_custom_ops_library(library)
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with _source(model) as source:
            self._session = load(source, options)
        self._may_loop = isinstance(source, str) or b"Loop" in source
        ends = (*self._session.get_inputs(), *self._session.get_outputs())
        self._has_bfloat16 = any(end.type == _BFLOAT16 for end in ends)

    def run(self, feeds: Mapping[str, npt.NDArray[Any]]) -> list[npt.NDArray[Any]]:
        """The outputs, in the model's order. Ctrl-C ends a run that loops."""
        if not self._may_loop or threading.current_thread() is not threading.main_thread():
            return self._run(feeds, None)
        # Python handles a signal only on the main thread, and only while that is not inside onnxruntime.
        options = onnxruntime.RunOptions()
        try:
            return _runner(os.getpid()).submit(self._run, feeds, options).result()
        finally:
            options.terminate = True

    def _run(self, feeds: Mapping[str, npt.NDArray[Any]], options: Any) -> list[npt.NDArray[Any]]:
        if not self._has_bfloat16:
            return list(self._session.run(None, feeds, options))
        # onnxruntime's NumPy bridge does not know bfloat16. The values borrow these arrays' memory.
        arrays = {name: np.asarray(array, order="C") for name, array in feeds.items()}
        values = {name: _to_value(array) for name, array in arrays.items()}
        return [_to_array(value) for value in self._session.run_with_ort_values(None, values, options)]


def _source(
    model: ir.Model | onnx.ModelProto | str | os.PathLike[str],
) -> contextlib.AbstractContextManager[bytes | str]:
    if isinstance(model, ir.Model):
        return loadable(model)
    return contextlib.nullcontext(
        model.SerializeToString() if isinstance(model, onnx.ModelProto) else os.fspath(model)
    )


@functools.cache
def _runner(process: int) -> ThreadPoolExecutor:
    """One for each process, since a thread does not survive a fork."""
    return ThreadPoolExecutor(1, "scatterfuncs")


def _to_value(array: npt.NDArray[Any]) -> Any:
    if array.dtype != ml_dtypes.bfloat16:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
        array.view(np.uint16), onnx.TensorProto.BFLOAT16
    )


def _to_array(value: Any) -> npt.NDArray[Any]:
    if value.data_type() != _BFLOAT16:
        return np.array(value.numpy())
    array = np.empty(value.shape(), ml_dtypes.bfloat16)
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
