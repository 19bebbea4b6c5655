"""Scripts from generated text, for the tests that compare them with NumPy."""

import linecache

import numpy as np
import onnx
from onnxscript import opset18 as op

import scatterfuncs as sf
from tests.support import runner, symbolic


def define(parameters, lines, **names):
    """A Python function whose source `inspect` finds."""
    text = f"def generated({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)
    file = f"<generated {hash(text):x}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names |= {"np": np, "op": op, "sf": sf}
    exec(compile(text, file, "exec"), names)
    return names["generated"]


def run(lines, arrays, *, fixed=True, annotated=False, **options):
    """The outputs of the exported script, with fixed or symbolic sizes, typed by annotations or at export."""
    types = symbolic(*arrays.values())
    parameters = [f"{name}: types[{i}]" if annotated else name for i, name in enumerate(arrays)]
    script = sf.script()(define(parameters, lines, types=types))
    model = sf.to_model(script, *(arrays.values() if fixed else types), **options)
    onnx.checker.check_model(model)
    results = runner(model)(*arrays.values())
    return results if isinstance(results, list) else [results]
