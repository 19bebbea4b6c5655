"""Run the built C++ example on a model saved for the kernels: `host.py PROGRAM`. `.ci/native` calls this."""

import subprocess
import sys
import textwrap
from pathlib import Path

import onnx
from onnxscript import FLOAT, INT64

import scatterfuncs as sf


@sf.script()
def sums(values: FLOAT["E"], index: INT64["E"]):
    result = sf.segment_reduce(values, index, 3)
    return result


if __name__ == "__main__":
    root = Path(__file__).parents[2]
    shown = (root / "docs/kernels.md").read_text("utf-8").partition("```cpp\n")[2].partition("```")[0]
    assert shown and textwrap.indent(shown, "  ") in (root / "examples/host.cc").read_text("utf-8")
    model, path = sf.to_model(sums, target="kernels"), Path(sys.argv[1]).with_suffix(".onnx")
    model.ClearField("functions")  # so that only a kernel can run it
    onnx.save(model, path)
    assert subprocess.check_output([sys.argv[1], path, sf.kernels.library_path()], text=True) == "8\n"
    print("the host ran the kernel")
