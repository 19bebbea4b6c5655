"""Time `compare` beside polygraphy on the same inputs.

python -m benchmarks compare polygraphy FOLDER

Each loads all-MiniLM-L6-v2 and its int8 copy, runs both on 8 sentences of 128 tokens, and compares the
results. FOLDER keeps the models.
"""

import argparse
import shutil
import timeit
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator, SimpleCompareFunc
from polygraphy.logger import G_LOGGER

import scatterfuncs as sf
from benchmarks.compare.optimisers import prepared

TOLERANCE = {"rtol": 1.0, "atol": 1.0}  # wide enough for int8 to pass


def ours(paths, feeds):
    assert sf.compare(*paths, inputs=feeds, **TOLERANCE)


def theirs(paths, feeds):
    runners = [OnnxrtRunner(SessionFromOnnx(str(path)), name=path.name) for path in paths]
    results = Comparator.run(runners, data_loader=[feeds])
    assert Comparator.compare_accuracy(results, compare_func=SimpleCompareFunc(**TOLERANCE))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeat", type=int, default=5)
    arguments = parser.parse_args()
    G_LOGGER.module_severity = G_LOGGER.ERROR
    int8 = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    paths = [
        prepared(arguments.folder, "minilm", None),
        shutil.copyfile(int8, arguments.folder / "minilm-int8.onnx"),
    ]
    tokens = np.random.default_rng(0).integers(1000, 30000, (8, 128))
    feeds = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    own, peer = (
        min(timeit.repeat(lambda run=run: run(paths, feeds), number=1, repeat=arguments.repeat))
        for run in (ours, theirs)
    )
    print(f"compare {own:.2f} s, polygraphy {peer:.2f} s, ratio {own / peer:.2f}")


if __name__ == "__main__":
    main()
