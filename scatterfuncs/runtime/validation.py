"""Check a model file with ONNX's checker and load it in onnxruntime, in a child process, since either may crash."""

from __future__ import annotations

import dataclasses
import os
import re
import tempfile
from pathlib import Path

import onnx_ir as ir

from scatterfuncs.graph.files import loadable
from scatterfuncs.graph.size import check_size
from scatterfuncs.graph.tensors import graphs_of
from scatterfuncs.runtime.process import worker_in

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
    return Validation(_fault("check", path), _fault("open", path))


def loading_fault(model: ir.Model) -> str:
    """Why onnxruntime does not load the model on the CPU with default options; empty if it does."""
    sizes = [len(graph) for graph in graphs_of(model)]
    # Inlining, and optimising subgraphs, take it over linear time. Without them it still checks every node and type.
    is_quick = len(sizes) <= _MOST_GRAPHS and check_size(model) <= sum(sizes) + _MOST_INLINED_NODES
    step = "open" if is_quick else "resolve"
    with loadable(model) as source, tempfile.TemporaryDirectory() as folder:
        if isinstance(source, bytes):
            (path := Path(folder, "model.onnx")).write_bytes(source)
        fault = _fault(step, path if isinstance(source, bytes) else source)
    return fault[:_LONGEST_MESSAGE]


def _fault(step: str, path: str | os.PathLike[str]) -> str:
    process = worker_in(0)
    with process.lock:
        kind, text = process.request(step, os.path.abspath(path))
    if kind == "Crash":
        return f"the process {text}"
    return kind and (_PREAMBLE.sub("", " ".join(text.split())).strip() or kind)
