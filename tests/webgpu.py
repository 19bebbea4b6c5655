"""Runs a model on onnxruntime's WebGPU provider, which computes float16 in float16.

Mark a test with `@webgpu.required`. `.ci/run` shows how to set up a software driver where there is no GPU.
"""

import functools
import json
import math
from pathlib import Path

import onnxruntime
import pytest

PROVIDER = "WebGpuExecutionProvider"


@functools.cache
def devices():
    try:
        import onnxruntime_ep_webgpu as plugin
    except ModuleNotFoundError:
        return []
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER][:1]


required = pytest.mark.skipif(not devices(), reason="needs the webgpu extra and a GPU or a Vulkan driver")


def session(model, options=None):
    """Nodes that the provider lacks run on the CPU. Pass `options` to profile where each one runs."""
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices(devices(), {})
    loaded = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
    assert PROVIDER in loaded.get_providers()
    return loaded


def run(model, feeds):
    return session(model).run(None, feeds)


def copies(model, feeds, folder):
    """The number of elements in each copy between host and device, besides the model's inputs and outputs."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    loaded = session(model, options)
    loaded.run(None, feeds)
    events = [event.get("args", {}) for event in json.loads(Path(loaded.end_profiling()).read_text())]
    shapes = [
        event["input_type_shape"][0] for event in events if event.get("op_name", "").startswith("Memcpy")
    ]
    return [math.prod(*shape.values()) for shape in shapes]
