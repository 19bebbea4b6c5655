"""Runs a model in the worker process, by default on onnxruntime with its optimiser off."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import itertools
import os
import pickle
import re
import subprocess
import sys
import threading
from typing import Any

from scatterfuncs.equivalence.run import worker

_NO_MEMORY = re.compile(r"MemoryError|bad_alloc|Failed to allocate|bad_array_new_length")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? )?"
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    outputs: list[Any] | None = None
    seconds: float = 0.0
    error: str = ""
    unloadable: bool = False
    no_kernel: bool = False
    out_of_time: bool = False
    out_of_memory: bool = False


class _Worker:
    """Started on first use and again after a crash."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.loaded: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def request(self, *message: Any) -> tuple[str, Any]:
        """The name of the error, if any, and the result or the error's text."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            command = [sys.executable, "-P", worker.__file__]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            if self._exchange(sys.path)[0]:
                raise RuntimeError(f"could not start onnxruntime in a process of {sys.executable}")
        return self._exchange(message)

    def holds(self, key: int) -> bool:
        return key in self.loaded and self._process is not None and self._process.poll() is None

    def _exchange(self, message: Any) -> tuple[str, Any]:
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            reply: tuple[str, Any] = pickle.load(process.stdout)
            return reply
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = process.wait()
            self.stop()
            kind = "TimeoutError" if status == worker.OUT_OF_TIME else "Crash"
            return kind, f"crashed ({f'signal {-status}' if status < 0 else f'status {status}'})"
        except BaseException:  # the reply would answer the next request
            self.stop()
            raise

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(BrokenPipeError), self._process as process:
                process.kill()
        self._process = None
        self.loaded.clear()


_WORKERS: dict[tuple[int, int], _Worker] = {}
_KEYS = itertools.count()


def _worker(lane: int) -> _Worker:
    return _WORKERS.setdefault((os.getpid(), lane), _Worker())  # a forked child must not share its parent's


@atexit.register
def stop_worker() -> None:
    for lane in (0, 1):
        _worker(lane).stop()


class Runner:
    """Runners in different lanes, 0 or 1, have different processes and so can run at once."""

    def __init__(
        self, model: bytes | str, folder: str, *, backend: str | bytes = "onnxruntime", lane: int = 0
    ) -> None:
        self._lane = lane
        self._model = model
        self._backend = backend
        self._folder = os.path.abspath(folder)
        self._key = next(_KEYS)
        self._refusal: Outcome | None = None

    def run(
        self, feeds: dict[str, Any], seconds: float, memory: int | None, seed: int | None = None
    ) -> Outcome:
        """With a `seed`, the model is loaded afresh and its random operators start from that."""
        process = _worker(self._lane)
        with process.lock:
            if not self._refusal and (seed is not None or not process.holds(self._key)):
                kind, text = process.request(
                    "load", self._key, self._model, self._folder, seed or 0, self._backend
                )
                if kind == worker.MissingProviderError.__name__:
                    raise ValueError(
                        f"backend {self._backend!r} is not available: install its device's driver and a build of"
                        " onnxruntime that has it, such as onnxruntime-gpu for CUDA and TensorRT"
                    )
                if kind:
                    self._refusal = dataclasses.replace(self._failure(kind, text), unloadable=True)
                else:
                    process.loaded.add(self._key)
            if self._refusal:
                return self._refusal
            if not str(self._backend).startswith(("onnxruntime", "reference")):
                memory = None  # drivers and thread pools reserve far more address space than they use
            kind, result = process.request("run", self._key, feeds, seconds, memory)
        if kind == "TimeoutError":
            return Outcome(error=f"still running after {seconds:.3g} s", out_of_time=True)
        return self._failure(kind, result) if kind else Outcome(*result)

    def close(self) -> None:
        process = _worker(self._lane)
        with process.lock:
            if process.holds(self._key):
                process.loaded.remove(self._key)
                process.request("drop", self._key)

    def _failure(self, kind: str, text: str) -> Outcome:
        if _NO_MEMORY.search(kind + text):
            return Outcome(error="out of memory", out_of_memory=True)
        if kind == "Crash":
            return Outcome(
                error=f"{self._backend if isinstance(self._backend, str) else 'the back end'} {text}"
            )
        message = " ".join(_NOISE.sub("", text[:5000]).split())
        message = message.replace("Non-zero status code returned while running ", "")
        return Outcome(
            error=message.replace(" Status Message:", ":")[:400] or kind, no_kernel=kind == "NotImplemented"
        )
