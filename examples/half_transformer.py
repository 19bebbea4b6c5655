"""Break a real transformer as a careless float16 converter does, and mend it with insert_cast_like.

Downloads Xenova/all-MiniLM-L6-v2 (90 MB), an export of sentence-transformers/all-MiniLM-L6-v2:

    pip install ".[hub]" && python examples/half_transformer.py
"""

import argparse

import numpy as np
import onnx_ir as ir
import onnxruntime

import scatterfuncs as sf

try:
    from huggingface_hub import hf_hub_download
except ModuleNotFoundError as error:
    raise SystemExit(f'{error}. This example needs it for its model: pip install ".[hub]"') from None

FLOAT, FLOAT16 = ir.DataType.FLOAT, ir.DataType.FLOAT16


def convert_carelessly(model):
    """Turn weights and activations to float16, and leave scalar constants float32."""
    scalars = set()
    for weight in model.graph.initializers.values():
        if weight.const_value.size == 1:
            scalars.add(weight)
        elif weight.dtype == FLOAT:
            weight.const_value = ir.tensor(weight.const_value.numpy().astype(np.float16))
            weight.dtype = FLOAT16
    for node in model.graph:
        if node.op_type == "Cast" and node.attributes["to"].value == FLOAT:
            node.attributes["to"] = ir.AttrInt64("to", FLOAT16)
        for value in node.outputs:
            if value.dtype == FLOAT and node.op_type != "Constant":
                value.dtype = FLOAT16


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options)
    return session.run(None, feeds)[0].astype(np.float64)


def sample_batch():
    """Eight seeded rows of tokens, padded so that the attention mask matters."""
    random = np.random.default_rng(0)
    mask = (np.arange(32) < random.integers(8, 33, (8, 1))).astype(np.int64)
    tokens = random.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def main():
    try:
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        raise SystemExit(f"Xenova/all-MiniLM-L6-v2 could not be downloaded: {error}") from None
    model = ir.load(path)
    feeds = sample_batch()
    expected = run(model, feeds)

    convert_carelessly(model)
    try:
        run(model, feeds)
    except Exception as error:
        print(f"Before the pass: {error}\n")
    else:
        raise SystemExit("The careless model loads, so there is nothing to show.")

    result = sf.passes.InsertCastLikePass()(model)
    changing = [cast for cast in result.casts if cast.target_types != (cast.source_type,)]
    lossy = [cast for cast in result.casts if cast.loses_digits]
    print(f"{len(result.casts)} casts inserted; {len(changing)} change a type; {len(lossy)} lose digits:")
    print(*(f"  {cast}" for cast in lossy[:3]), "  ...", sep="\n")

    actual = run(model, feeds)
    cosine = (actual * expected).sum(-1) / np.linalg.norm(actual, axis=-1) / np.linalg.norm(expected, axis=-1)
    print(
        f"\nLargest error {np.abs(actual - expected).max():.4f}, in values up to {np.abs(expected).max():.1f}"
    )
    print(f"Least cosine similarity of a token to the original's: {cosine.min():.6f}")
    if not cosine.min() > 0.9999:
        raise SystemExit("The mended model does not agree with the original.")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
