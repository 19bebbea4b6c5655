"""Runs models on one back end, in a process of its own that may crash: `worker.py BACK_END`.

Each line of input names a folder with `model.onnx` and `input_0.npy`, ... The model is run twice, its first output
is saved as `run_0.npy` and `run_1.npy`, and a line of JSON answers. Only NumPy and the back end are needed.
If the folder has `calls.pickle`, a list of feeds, all the outputs for each replace them in that file.
"""

import functools
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np


def onnxruntime(path, inputs, level="ORT_ENABLE_ALL"):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {end.name: inputs[end.name] for end in session.get_inputs()})


def unoptimised(path, inputs):
    return onnxruntime(path, inputs, "ORT_DISABLE_ALL")


def webgpu(path, inputs):
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    def devices():
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]

    if not devices():
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices()[:1], {})
    session = onnxruntime.InferenceSession(path, options, enable_fallback=False)
    return lambda: session.run(None, inputs)


def openvino(path, inputs):
    sys.modules["openvino_telemetry"] = None  # it then reports nothing
    import openvino

    # On some processors the default is bfloat16.
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda: list(map(np.array, compiled(list(inputs.values())).to_tuple()))


def tract(path, inputs):
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return lambda: runnable.run(list(inputs.values()))[0].to_numpy()


def mnn(path, inputs):
    import _tools  # the command `mnnconvert` would load a usage logger
    import MNN

    converted = str(Path(path).with_suffix(".mnn"))
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", converted])
    module = MNN.nn.load_module_from_file(converted, [], [])
    names = module.get_info()["inputNames"]

    def run():
        # MNN holds every integer and bool as int32.
        arrays = [inputs[n] if inputs[n].dtype.kind == "f" else inputs[n].astype(np.int32) for n in names]
        kinds = [MNN.expr.float if a.dtype.kind == "f" else MNN.expr.int for a in arrays]
        operands = [
            MNN.expr.const(a.ravel().tolist(), list(a.shape), MNN.expr.NCHW, k)
            for a, k in zip(arrays, kinds, strict=True)
        ]
        result = module.forward(operands)[0]
        return np.array(
            result.read_as_tuple(), np.float32 if result.dtype == MNN.expr.float else np.int32
        ).reshape(result.shape)

    return run


def tvm(path, inputs):
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    machine = tvm.relax.VirtualMachine(tvm.compile(from_onnx(onnx.load(path)), "llvm"), tvm.cpu())
    return lambda: machine["main"](*map(tvm.runtime.tensor, inputs.values())).numpy()


def iree(path, inputs):
    import iree.compiler
    import iree.runtime
    from iree.compiler.tools.import_onnx.__main__ import main, parse_arguments

    imported = str(Path(path).with_suffix(".mlir"))
    main(parse_arguments([path, "-o", imported]))
    flags = ["--iree-llvmcpu-target-cpu=host"]
    binary = iree.compiler.compile_file(imported, target_backends=["llvm-cpu"], extra_args=flags)
    module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")
    name = next(name for name in module.vm_module.function_names if "$" not in name and "__init" not in name)
    return lambda: np.array(module[name](*inputs.values()))


def run_twice(load, folder):
    names = json.loads((folder / "inputs.json").read_text())
    run = load({name: np.load(folder / f"input_{i}.npy") for i, name in enumerate(names)})
    for number in range(2):
        np.save(folder / f"run_{number}.npy", result[0] if isinstance(result := run(), list) else result)


def run_calls(load, file):
    inputs, results = {}, []
    run = load(inputs)
    for feeds in pickle.loads(file.read_bytes()):
        inputs.update(feeds)
        results.append(run())
    file.write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # back ends print as they please
    for line in sys.stdin:
        folder = Path(line.strip())
        load = functools.partial(globals()[sys.argv[1]], str(folder / "model.onnx"))
        try:
            if (folder / "calls.pickle").exists():
                run_calls(load, folder / "calls.pickle")
            else:
                run_twice(load, folder)
            error = None
        except Exception as refusal:
            error = f"{type(refusal).__name__}: {refusal}"
        print(json.dumps(error), file=answers, flush=True)
