"""Print the table of what runs on which back end, for docs/performance-accuracy.md.

With the extras `back-ends` and `webgpu`: python -m benchmarks export back_ends FOLDER [BACK_END ...]

The back ends that no extra has are installed into FOLDER on first use, with pip and npm: about 1.2 GB.
"""

import argparse
import collections
import os
import subprocess
import sys
from pathlib import Path

from tests.back_ends.trials import BackEnd, trials, trials_with_nan

# Each one's name in the table, the targets to try, and what to install for it.
BACK_ENDS = {
    "tract": ("tract", ["plain", "portable"], []),
    "openvino": ("OpenVINO", ["plain", "portable"], []),
    "mnn": ("MNN", ["portable"], []),
    "webgpu": ("WebGPU", ["native", "plain", "onnxruntime", "portable"], []),
    "tvm": ("TVM", ["native"], ["apache-tvm", "onnx"]),
    "web": ("onnxruntime-web", ["plain"], ["onnxruntime-web"]),
    "onnxruntime": ("onnxruntime 1.17", ["plain"], ["onnxruntime==1.17.3", "numpy<2"]),
    "iree": ("IREE", ["portable"], ["iree-base-compiler", "iree-base-runtime", "onnx"]),
}


def installed(name, folder):
    """The Python that runs the back end's worker."""
    packages, home = BACK_ENDS[name][2], folder.resolve() / name
    if name == "web":
        os.environ["NODE_PATH"] = str(home / "node_modules")
        if not home.exists():
            subprocess.run(["npm", "install", "--silent", "--prefix", home, *packages], check=True)
    elif packages and not home.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
    return home / "bin/python" if packages else sys.executable


def cell(back_end, chosen):
    """How many are right, and how many went each other way. Those are listed on stderr."""
    counts = collections.Counter()
    for trial in chosen:
        word, detail = back_end.outcome(trial)
        counts[word] += 1
        if word != "right":
            print(f"{trial}: {word}: {detail[:300]}", file=sys.stderr)
    right = counts.pop("right", 0)
    return ", ".join(
        [f"{right} of {len(chosen)}", *(f"{count} {word}" for word, count in sorted(counts.items()))]
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", metavar="BACK_END", nargs="*", help=f"any of {', '.join(BACK_ENDS)}")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in BACK_ENDS]:
        parser.error(f"BACK_END must be one of {', '.join(BACK_ENDS)}; got {unknown[0]}")
    print("| Back end | Target | Fixed shapes | With a NaN | Symbolic sizes |\n" + "|---" * 5 + "|")
    for name in given.names or BACK_ENDS:
        title, targets, _ = BACK_ENDS[name]
        with BackEnd(name, installed(name, given.folder)) as back_end:
            for target in targets:
                floats = ["float32", "float16"] if name == "webgpu" else ["float32"]
                fixed, symbolic = trials(target, [*floats, "int32"]), trials(target, floats, symbolic=True)
                columns = fixed, trials_with_nan(target), symbolic
                print(
                    f"| {title} | `{target}` |",
                    " | ".join(cell(back_end, c) for c in columns),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main()
