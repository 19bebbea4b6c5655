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
from typing import Any

OUT_OF_TIME = 124
"""The exit status after a single operator has outlasted the time limit."""

_GRACE_SECONDS = 2.0


class _Server:
    def __init__(self) -> None:
        import onnxruntime

        self._runtime = onnxruntime
        self._runtime.set_default_logger_severity(4)
        self._sessions: dict[int, Any] = {}
        self._running: tuple[Any, float] | None = None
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

    def load(self, key: int, model: bytes, folder: str, seed: int, optimised: bool) -> None:
        options = self._runtime.SessionOptions()
        levels = self._runtime.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_BASIC if optimised else levels.ORT_DISABLE_ALL
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        self._runtime.set_seed(seed)
        _limit_memory(None)
        self._sessions[key] = self._runtime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, key: int, feeds: dict[str, Any], seconds: float, memory: int | None) -> tuple[Any, float]:
        options = self._runtime.RunOptions()
        options.log_severity_level = 4
        _limit_memory(memory)
        start = time.process_time()
        self._running = options, start + seconds
        try:
            return self._sessions[key].run(None, feeds, options), time.process_time() - start
        except Exception:
            if options.terminate:
                raise TimeoutError from None
            raise
        finally:
            self._running = None
            _limit_memory(None)

    def drop(self, key: int) -> None:
        self._sessions.pop(key, None)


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
