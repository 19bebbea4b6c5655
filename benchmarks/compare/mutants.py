"""Measure `compare` by mutation.

python -m benchmarks compare mutants {nodes,library,model}

Each model is compared with a renamed and shuffled copy, and with mutants. Whether a mutant changes a result
is settled apart from `compare`, by running it and the original on the model's own example inputs, which
`compare` does not see.
"""

import argparse
import collections
import sys

import numpy as np
import onnx

import scatterfuncs as sf
from tests.equivalence.mutation_sweep import node_tests, sweep


def library():
    rng = np.random.default_rng(0)
    data, rows = rng.normal(size=(5, 3)).astype(np.float32), rng.normal(size=(7, 3)).astype(np.float32)
    index, size = np.array([0, 3, 3, 1, 0, 3, 1]), np.array(5)
    elements = rng.integers(5, size=(7, 3))
    dims = sf.ScatterDims((1,), (0,), (0,), 1)
    calls = [
        (sf.dynamic_update_slice, {}, (data, rows[:2, :2], np.array([1, 1]))),
        (sf.xla_scatter, {"dims": dims, "reduction": "add"}, (data, index[:, None], rows)),
        (sf.scatter_reduce, {"dim": 0, "reduction": "min"}, (data, elements, rows)),
        (sf.index_add, {"dim": 0, "alpha": 2}, (data, index, rows)),
        (sf.index_fill, {"dim": 0, "value": 0.5}, (data, index)),
        (sf.masked_scatter, {}, (data, data > 0, rows)),
        (sf.tensor_scatter, {}, (rng.normal(size=(2, 5, 3)), rng.normal(size=(2, 2, 3)), np.array([1, 3]))),
        (sf.segment_softmax, {}, (rows, index, size)),
        (sf.segment_log_softmax, {}, (rows, index, size)),
        (sf.segment_argmax, {}, (rows, index, size)),
        (sf.segment_reduce, {"reduction": "std"}, (rows, index, size)),
        (sf.add_scalar, {"value": 0.1}, (data,)),
        (sf.fill_where, {"value": 2}, (data > 0, data)),
    ]
    for reduction in ("add", "mul", "max", "mean"):
        options = {"reduction": reduction}
        calls += [
            (sf.scatter_nd, options, (data, index[:, None], rows)),
            (sf.scatter_elements, options, (data, elements, rows)),
            (sf.segment_reduce, options, (rows, index, size)),
            (sf.segment_csr, options, (rows, np.array([0, 2, 2, 7]))),
        ]
    for variant, options, values in calls:
        function = variant.function(**options)
        yield function.name, sf.to_model(function, *values), list(values)


def exported_model():
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokens = np.array([[101, 7592, 2088, 1012, 102, 0], [101, 2023, 2003, 1037, 3231, 102]])
    yield (
        "all-MiniLM-L6-v2",
        model,
        [tokens, (tokens > 0).astype(np.int64), np.tile([0, 0, 0, 1, 1, 1], (2, 1))],
    )


def main():
    suites = {"nodes": (node_tests, 1), "library": (library, 15), "model": (exported_model, 4)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--share", type=float, default=1.0, help="the part of the models to mutate")
    parser.add_argument("--rounds", type=int, help="attempts for each model and kind of mutation")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cases, rounds = suites[arguments.suite]
    counts = sweep(
        cases(), rounds=arguments.rounds or rounds, share=arguments.share, seed=arguments.seed, log=print
    )
    for (what, verdict), count in sorted(counts.items()):
        print(f"{what:24}{verdict:32}{count:6}")
    mutants = collections.Counter()
    for (what, verdict), count in counts.items():
        mutants[verdict] += count * what.endswith("mutants")
    print(f"different, with a counterexample that replays: {mutants['different']} of {mutants.total()}")
    sys.exit(bool(mutants["identical"] or mutants["equivalent"]))


if __name__ == "__main__":
    main()
