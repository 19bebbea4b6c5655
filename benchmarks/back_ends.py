"""Print the table of what runs on OpenVINO, for docs/export.md.

Run from the repository's root, with the `openvino` extra: python -m benchmarks.back_ends [--verbose]
"""

import argparse
import collections
import concurrent.futures
import importlib.metadata
import multiprocessing
import sys

import numpy as np


def on_openvino(model, arrays):
    # Without this module OpenVINO falls back to a stub that reports nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    core = openvino.Core()
    # On some processors the default is bfloat16.
    compiled = core.compile_model(core.read_model(model), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return np.array(compiled(arrays)[0])


class Isolated:
    """Runs OpenVINO in another process, which may crash or hang."""

    def __init__(self):
        self.pool = None

    def run(self, model, arrays):
        self.pool = self.pool or concurrent.futures.ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        )
        try:
            return self.pool.submit(on_openvino, model.SerializeToString(), arrays).result(timeout=60)
        except (concurrent.futures.BrokenExecutor, TimeoutError):
            for worker in multiprocessing.active_children():
                worker.kill()
            self.close()
            raise

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def outcome(runtime, combination):
    """One word for the table, and the detail behind it."""
    from tests.export.matrix import assert_same

    arrays = combination.case.arrays(combination.dtype)
    model, expected = combination.export(), combination.case.function()(*arrays)
    try:
        result = runtime.run(model, arrays)
    except (concurrent.futures.BrokenExecutor, TimeoutError) as error:
        return "crashed", repr(error)
    except Exception as error:
        return "refused", str(error)
    try:
        assert_same(result, expected)
    except AssertionError as error:
        only_nan = result.shape == expected.shape and np.all((result == expected) | np.isnan(expected))
        return "lost NaN" if only_nan else "wrong", str(error)
    return "right", ""


def main():
    from tests.export.matrix import CASES, TARGETS, Combination

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print each failure to stderr")
    parser.add_argument("--only", default="", help="only the cases whose name holds this")
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("--dtype", type=np.dtype, default="float32")
    parser.add_argument("--keep-functions", action="store_true", help="export without inline=True")
    parser.add_argument("--symbolic", action="store_true", help="export with unknown sizes")
    given = parser.parse_args()
    runtime = Isolated()
    table = collections.defaultdict(lambda: collections.defaultdict(lambda: collections.defaultdict(list)))
    for case in (case for case in CASES if given.only in str(case) and given.dtype in case.dtypes):
        for target in TARGETS:
            combination = Combination(
                case, given.opset, target, not given.keep_functions, given.dtype, given.symbolic
            )
            word, detail = outcome(runtime, combination)
            table[case.variant][target][word].append(str(case).partition("-")[2])
            if detail and given.verbose:
                print(f"{combination}: {word}: {' '.join(detail.split())[:700]}", file=sys.stderr)
    runtime.close()
    print(f"OpenVINO {importlib.metadata.version('openvino')}, opset {given.opset}, {given.dtype}\n")
    print("| Variant | " + " | ".join(f"`{target}`" for target in TARGETS) + " |\n" + "|---" * 4 + "|")
    for variant, targets in table.items():
        cells = [
            "; ".join(
                word if len(words) == 1 else f"{word}: {', '.join(names)}" for word, names in words.items()
            )
            for words in targets.values()
        ]
        print(f"| `{variant}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
