"""torch's own OpInfo samples for the scatter operators, through its exporter with and without our table.

    python -m benchmarks pytorch opinfo [--dtypes float32 int64] [--sample N]

Each sample's tensors are inputs of the graph. It is right if onnxruntime gives torch's type, shape and values.
"""

import argparse
import collections
import gc
import logging
import random
import warnings

import torch

from scatterfuncs.torch import translation_table
from tests.torch_export.opinfo import OUTCOMES, all_samples, sweep


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float16", "int64"])
    parser.add_argument("--sample", type=int, help="judge only this many samples of each type")
    parser.add_argument("--only", choices=["with", "without"], help="run one of the two sweeps")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    gc.set_threshold(100_000, 20, 50)  # or much of the run is spent searching graphs for garbage
    for dtype in arguments.dtypes:
        samples = all_samples(getattr(torch, dtype))
        if arguments.sample:
            samples = random.Random(0).sample(samples, min(arguments.sample, len(samples)))
        for label in [arguments.only] if arguments.only else ["with", "without"]:
            counts = sweep(samples, translation_table() if label == "with" else None)
            counts["all"] = sum(counts.values(), collections.Counter())
            print(f"{f'{dtype}, {label} the table':28}" + "".join(f"{outcome:>14}" for outcome in OUTCOMES))
            for name, count in counts.items():
                print(f"  {name:26}" + "".join(f"{count[outcome]:14}" for outcome in OUTCOMES), flush=True)


if __name__ == "__main__":
    main()
