"""Runs a model in the worker process, by default on onnxruntime with its optimiser off."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from typing import Any

from scatterfuncs.runtime import worker
from scatterfuncs.runtime.process import worker_in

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


_KEYS = itertools.count()


class Runner:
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
        process = worker_in(self._lane)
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
        process = worker_in(self._lane)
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
