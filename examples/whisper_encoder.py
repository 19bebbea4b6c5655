"""Whisper from samples to hidden states as one file: transformers' own NumPy log-mel code, then the encoder.

Downloads openai/whisper-tiny (150 MB):

    pip install ".[peers,libraries]" && python examples/whisper_encoder.py whisper.onnx
"""

import argparse
import timeit

import numpy as np
import onnxruntime
from onnxscript import FLOAT

import scatterfuncs as sf

NAME = "openai/whisper-tiny"


def log_mel(extractor, samples):
    """Thirty seconds, cut or padded. The extractor has no public way to choose its NumPy code where torch is."""
    clip = samples[: extractor.n_samples]
    return extractor._np_extract_fbank_features([np.pad(clip, (0, extractor.n_samples - len(clip)))], "cpu")


def chirp(seconds):
    times = np.arange(int(16_000 * seconds)) / 16_000
    return (np.sin(2 * np.pi * (100 + 150 * times) * times) / 4).astype(np.float32)


def main(path):
    try:
        import torch
        import transformers
    except ModuleNotFoundError as error:
        raise SystemExit(f'{error}. This example needs it: pip install ".[peers,libraries]"') from None

    extractor = transformers.WhisperFeatureExtractor.from_pretrained(NAME)
    network = transformers.WhisperModel.from_pretrained(NAME).encoder.eval()
    program = torch.onnx.export(network, (torch.zeros(1, 80, 3000),), input_names=["features"], verbose=False)
    encoder = onnxruntime.InferenceSession(program.model_proto.SerializeToString())

    def encode(samples):
        return encoder.run(None, {"features": log_mel(extractor, samples)})[0]

    sf.save(sf.script()(encode), path, FLOAT["samples"], output_names=["hidden"], external_data=False)
    session, samples = onnxruntime.InferenceSession(path), chirp(11)
    runs = {"Python": lambda: encode(samples), path: lambda: session.run(None, {"samples": samples})[0]}
    expected, actual = (run() for run in runs.values())
    np.testing.assert_allclose(actual, expected, atol=1e-3 * abs(expected).max())
    print(
        f"It matches Python: an error of {abs(actual - expected).max():.1e} in values up to {expected.max():.0f}"
    )
    for name, run in runs.items():
        print(f"{name}: {min(timeit.repeat(run, number=1, repeat=5)) * 1000:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", nargs="?", default="whisper.onnx", help="the file to write")
    main(parser.parse_args().path)
