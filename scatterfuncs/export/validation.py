"""Check a model file with ONNX's checker and load it in onnxruntime, in a child process, since either may crash."""

from __future__ import annotations

import dataclasses
import os
import re
import subprocess
import sys

_CHILD = """
import sys

def attempt(step):
    try:
        step()
        print(flush=True)
    except Exception as error:
        print(" ".join(str(error).split()) or type(error).__name__, flush=True)

import onnx, onnxruntime
attempt(lambda: onnx.checker.check_model(sys.argv[1], full_check=True))
attempt(lambda: onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"]))
"""
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?")
_LONGEST_MESSAGE = 500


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
    child = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD, os.path.abspath(path)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8:replace"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    answers = [_PREAMBLE.sub("", line).strip() for line in child.stdout.splitlines()]
    if len(answers) < 2:
        code = child.returncode
        ending = f"signal {-code}" if code < 0 else f"status {code}"
        answers += [f"the process crashed ({ending})"] * 2
    # onnxruntime may print advice of its own before the last line.
    return Validation(answers[0], answers[-1])
