"""The back ends that `compare` can run a model on."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
from typing import Any, TypeAlias

import cloudpickle

Backend: TypeAlias = str | bytes | None
"""A name, a pickled function, or None for onnxruntime with every half-precision result rounded."""

_NAMES = ("onnxruntime", "onnxruntime-optimized", "reference", "openvino")
_EXTRAS = {
    "openvino": ("openvino", "openvino"),
    "WebGpuExecutionProvider": ("onnxruntime_ep_webgpu", "webgpu"),
}


def read_backends(given: Any) -> tuple[Backend, Backend]:
    if given is None:
        return None, None
    pair = given if isinstance(given, list | tuple) else (given, given)
    if len(pair) != 2:
        raise ValueError(f"backend must be one back end or a pair; got {len(pair)}")
    return _read(pair[0]), _read(pair[1])


def _read(backend: Any) -> Backend:
    if callable(backend):
        return _pickled(backend)
    if not isinstance(backend, str) or not (backend in _NAMES or backend.endswith("ExecutionProvider")):
        raise ValueError(
            f"backend must be {', '.join(map(repr, _NAMES))}, the name of an onnxruntime provider such as"
            f" 'CUDAExecutionProvider', or a function; got {backend!r}"
        )
    import onnxruntime

    if backend in _EXTRAS and backend not in onnxruntime.get_available_providers():
        module, extra = _EXTRAS[backend]
        if importlib.util.find_spec(module) is None:
            raise ValueError(f'backend {backend!r} is not installed: pip install "scatterfuncs[{extra}]"')
    return backend


def _pickled(function: Any) -> bytes:
    # The worker cannot import a module that was loaded from outside sys.path, so it gets the code itself.
    module = inspect.getmodule(function)
    by_value = module and not importlib.machinery.PathFinder.find_spec(module.__name__.partition(".")[0])
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise TypeError(
            "backend must be a function that can be pickled, since it runs in another process, so create"
            f" sessions and devices inside it; got {function!r} ({error})"
        ) from error
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
