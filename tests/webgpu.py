"""Runs a model on onnxruntime's WebGPU provider, which computes float16 in float16.

Mark a test with `@webgpu.required`. `.ci/run` shows how to set up a software driver where there is no GPU.
"""

import functools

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
