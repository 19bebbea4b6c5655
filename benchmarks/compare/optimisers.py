"""The verdicts on what optimisers make of real models.

python -m benchmarks compare optimisers FOLDER

all-MiniLM-L6-v2 and ResNet-18 come from Hugging Face. Their optimised copies are kept in FOLDER.
"""

import argparse
import shutil
from pathlib import Path

import onnx
import onnxruntime
import onnxscript.optimizer
from huggingface_hub import hf_hub_download

import scatterfuncs as sf


def minilm(path):
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def resnet(path):
    """timm's weights, through torch's exporter with its optimiser off."""
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def convolve(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    class ResNet(torch.nn.Module):
        def forward(self, image):
            x = functional.max_pool2d(convolve(image, "conv1", "bn1", 2).relu(), 3, 2, 1)
            for block in (f"layer{layer}.{i}" for layer in range(1, 5) for i in (0, 1)):
                stride = 1 + (f"{block}.downsample.0.weight" in weights)
                y = convolve(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
                if stride == 2:
                    x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
                x = (convolve(y, f"{block}.conv2", f"{block}.bn2", 1) + x).relu()
            pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
            return functional.linear(pooled, weights["fc.weight"], weights["fc.bias"])

    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(ResNet().eval(), example, optimize=False, verbose=False).save(path)


def by_onnxruntime(source, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)


def by_onnxscript(source, path):
    onnx.save(onnxscript.optimizer.optimize(onnx.load(source)), path)


def by_onnxslim(source, path):
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(source)), path)


MODELS = {"minilm": minilm, "resnet": resnet}
OPTIMISERS = {"onnxruntime": by_onnxruntime, "onnxscript": by_onnxscript, "onnxslim": by_onnxslim}


def prepared(folder, model, optimiser=None):
    """The path of a model or of its optimised copy, which is made on first use."""
    path = folder / (f"{model}.{optimiser}.onnx" if optimiser else f"{model}.onnx")
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if optimiser:
            OPTIMISERS[optimiser](prepared(folder, model), path)
        else:
            MODELS[model](path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for model in MODELS:
        for optimiser in OPTIMISERS:
            report = sf.compare(prepared(folder, model), prepared(folder, model, optimiser), trials=12)
            how = report.first_difference.how if report.first_difference else ""
            print(f"{model:20}{optimiser:13}{report.verdict:12}{how}", flush=True)


if __name__ == "__main__":
    main()
