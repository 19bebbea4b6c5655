"""Check a model file with ONNX's checker and load it in onnxruntime, in a child process, since either may crash."""

from __future__ import annotations

import atexit
import dataclasses
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import onnx_ir as ir

from scatterfuncs.graph.files import loadable
from scatterfuncs.graph.size import check_size
from scatterfuncs.graph.tensors import graphs_of

_CHILD = """
import json, os, sys

answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # onnxruntime prints advice of its own
for line in sys.stdin:
    step, path = json.loads(line)
    try:
        if step == "check":
            import onnx
            onnx.checker.check_model(path, full_check=True)
        elif step == "resolve":
            from onnxruntime.capi import _pybind_state as runtime
            runtime.InferenceSession(runtime.SessionOptions(), path, True, False)
        else:
            import onnxruntime
            onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        fault = ""
    except Exception as error:
        fault = " ".join(str(error).split()) or type(error).__name__
    print(json.dumps(fault), file=answers, flush=True)
"""
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?")
_LONGEST_MESSAGE = 500
_MOST_GRAPHS = 1000
_MOST_INLINED_NODES = 5000


@dataclasses.dataclass(frozen=True)
class Validation:
    """What the checker and onnxruntime have against a model. Each is empty if it accepts the model."""

    checker: str
    runtime: str

    @property
    def needs_custom_operators(self) -> bool:
        """Whether onnxruntime stopped at an operator that the user's own library may register."""
        return "is not a registered function/op" in self.runtime

    def faults(self) -> list[str]:
        found = {"fails ONNX's checker": self.checker, "does not load in onnxruntime": self.runtime}
        return [f"{what}: {why[:_LONGEST_MESSAGE]}" for what, why in found.items() if why]


def validate(path: str | os.PathLike[str]) -> Validation:
    """Run the full checker on a binary model file, and load it on the CPU with default options."""
    child = _child(os.getpid())
    return Validation(child.ask("check", path), child.ask("load", path))


def loading_fault(model: ir.Model) -> str:
    """Why onnxruntime does not load the model on the CPU with default options; empty if it does."""
    sizes = [len(graph) for graph in graphs_of(model)]
    # Inlining, and optimising subgraphs, take it over linear time. Without them it still checks every node and type.
    is_quick = len(sizes) <= _MOST_GRAPHS and check_size(model) <= sum(sizes) + _MOST_INLINED_NODES
    step = "load" if is_quick else "resolve"
    with loadable(model) as source, tempfile.TemporaryDirectory() as folder:
        if isinstance(source, bytes):
            (path := Path(folder, "model.onnx")).write_bytes(source)
        fault = _child(os.getpid()).ask(step, path if isinstance(source, bytes) else source)
    return fault[:_LONGEST_MESSAGE]


class _Child:
    """One process serves every request, since starting it takes longer than loading most models."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, step: str, path: str | os.PathLike[str]) -> str:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _CHILD],
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                )
            process = self._process
            assert process.stdout is not None
            try:
                print(json.dumps([step, os.path.abspath(path)]), file=process.stdin, flush=True)
                answer = process.stdout.readline()
            except BaseException:  # its answer would be taken for that to the next request
                self.stop()
                raise
            if answer:
                return _PREAMBLE.sub("", json.loads(answer)).strip()
            code = process.wait()
            return f"the process crashed ({f'signal {-code}' if code < 0 else f'status {code}'})"

    def stop(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            process.kill()
            process.communicate()


@functools.cache
def _child(process: int) -> _Child:
    """One for each process, so that a fork does not share its parent's."""
    child = _Child()
    atexit.register(lambda: child.stop() if os.getpid() == process else None)
    return child
