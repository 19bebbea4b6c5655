"""The process in which models run, so that a crash, an endless loop or a vast allocation ends only a run.

It is started as a script and imports nothing of the package, to start quickly.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

OUT_OF_TIME = 124
"""The exit status after a single operator has outlasted the time limit."""

_GRACE_SECONDS = 2.0
_LEVELS = {"onnxruntime": "ORT_DISABLE_ALL", "onnxruntime-basic": "ORT_ENABLE_BASIC"}
_CPU, _WEBGPU = "CPUExecutionProvider", "WebGpuExecutionProvider"
_Run = Callable[[dict[str, Any]], Any]


class MissingProviderError(Exception):
    pass


class _Server:
    def __init__(self) -> None:
        import onnxruntime

        self._runtime = onnxruntime
        self._runtime.set_default_logger_severity(4)
        self._models: dict[int, _Run] = {}
        self._running: tuple[Any, float] | None = None
        self._options: Any = None
        self._parent = os.getppid()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        # Processor time, so that a busy machine changes no verdict.
        while os.getppid() == self._parent:
            time.sleep(0.05)
            if running := self._running:
                options, deadline = running
                if time.process_time() > deadline + _GRACE_SECONDS:
                    break
                if time.process_time() > deadline:
                    options.terminate = True
        os._exit(OUT_OF_TIME)

    def load(self, key: int, model: Any, folder: str, seed: int, backend: str | bytes) -> None:
        """`model` is a path. For onnxruntime it may also be the model's bytes."""
        self._runtime.set_seed(seed)
        if isinstance(backend, bytes):
            self._models[key] = pickle.loads(backend)(model)
        elif backend in ("reference", "openvino"):
            self._models[key] = (_reference if backend == "reference" else _openvino)(model)
        else:
            session = self._session(model, folder, backend)
            self._models[key] = lambda feeds: session.run(None, feeds, self._options)

    def _session(self, model: bytes | str, folder: str, backend: str) -> Any:
        runtime, provider = self._runtime, _CPU if backend.startswith("onnxruntime") else backend
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        if backend in _LEVELS:
            options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, _LEVELS[backend])
            options.add_session_config_entry("session.disable_prepacking", "1")
            # In the graph's own order, a probe runs right after its tensor, which can then be freed.
            options.execution_order = runtime.ExecutionOrder.PRIORITY_BASED
        if provider == _WEBGPU and provider not in runtime.get_available_providers():
            import onnxruntime_ep_webgpu

            with contextlib.suppress(Exception):  # registered already
                runtime.register_execution_provider_library(
                    "webgpu", onnxruntime_ep_webgpu.get_library_path()
                )
        devices = [each for each in runtime.get_ep_devices() if each.ep_name == provider == _WEBGPU][:1]
        if devices:
            options.add_provider_for_devices(devices, {})
        elif provider not in runtime.get_available_providers():
            raise MissingProviderError
        session = runtime.InferenceSession(
            model, options, None if devices else [provider], enable_fallback=False
        )
        if provider not in session.get_providers():
            raise MissingProviderError
        return session

    def run(self, key: int, feeds: dict[str, Any], seconds: float, memory: int | None) -> tuple[Any, float]:
        import numpy as np

        self._options = self._runtime.RunOptions()
        self._options.log_severity_level = 4
        _limit_memory(memory)
        start = time.process_time()
        self._running = self._options, start + seconds
        try:
            outputs = [np.asarray(v) if hasattr(v, "__array__") else v for v in self._models[key](feeds)]
            return outputs, time.process_time() - start
        except Exception:
            if self._options.terminate:
                raise TimeoutError from None
            raise
        finally:
            self._running = None
            _limit_memory(None)

    def check(self, path: str) -> None:
        import onnx

        onnx.checker.check_model(path, full_check=True)

    def resolve(self, path: str) -> None:
        """Check every node and type, without inlining or optimising."""
        native = self._runtime.capi._pybind_state
        native.InferenceSession(native.SessionOptions(), path, True, False)

    def open(self, path: str) -> None:
        self._runtime.InferenceSession(path, providers=[_CPU])

    def drop(self, key: int) -> None:
        self._models.pop(key, None)


def _reference(path: str) -> _Run:
    import onnx.reference

    evaluator = onnx.reference.ReferenceEvaluator(onnx.load(path))
    return lambda feeds: evaluator.run(None, feeds)


def _openvino(path: str) -> _Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or it would report its use
    import openvino

    # Without the hint, some processors compute float32 in bfloat16.
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    names = {name for port in compiled.inputs for name in port.get_names()}
    return lambda feeds: compiled({name: feeds[name] for name in names & feeds.keys()}).to_tuple()


def _limit_memory(extra: int | None) -> None:
    """Allow `extra` bytes beyond what the process has now, where the system can enforce it."""
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(OSError, ValueError), open("/proc/self/statm") as status:
            hard = resource.getrlimit(resource.RLIMIT_AS)[1]
            used = int(status.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (hard if extra is None else used + extra, hard))


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native code may print
    sys.path[:] = pickle.load(sys.stdin.buffer)
    server = _Server()
    reply: tuple[str, Any] = ("", None)
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = "", getattr(server, method)(*arguments)
            except Exception as error:
                reply = type(error).__name__, str(error)


if __name__ == "__main__":
    _serve()
