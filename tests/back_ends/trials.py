"""Every variant as a small model, and what another back end makes of it."""

import dataclasses
import functools
import json
import pickle
import select
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnxscript import INT64, onnx_types

import scatterfuncs as sf
from tests.export import matrix
from tests.export.matrix import FLOATS, SEGMENTS, Case

_TIMEOUT = 120

# Above the size at which `portable` stops comparing with a Range.
_MANY = np.random.default_rng(0).integers(-40, 40, 300)
CASES = [
    *matrix.CASES,
    Case(
        "scatter_nd",
        {"reduction": "add"},
        ((5, 4), np.array([[1, -1], [1, 3], [-5, 0]]), (3,)),
        label="tuples",
    ),
    *(
        Case("scatter_nd", {"reduction": r}, ((40, 8), _MANY[:, None], (300, 8)), label="many")
        for r in ("none", "add", "max")
    ),
    Case("segment_reduce", {"reduction": "mean"}, ((300, 8), _MANY * 8, np.array(300)), label="many"),
    Case("segment_reduce", {"reduction": "var"}, SEGMENTS, FLOATS),
    Case("segment_log_softmax", {}, SEGMENTS, FLOATS),
    Case("segment_argmin", {}, SEGMENTS),
    Case("full_like", {"value": 3}, ((2,),)),
    Case("add_scalar", {"value": 3}, ((2,),)),
]


@dataclasses.dataclass(frozen=True)
class Trial:
    case: Case
    dtype: np.dtype
    target: str
    nan: bool = False
    symbolic: bool = False

    def __str__(self):
        flags = [name for name in ("nan", "symbolic") if getattr(self, name)]
        return "-".join(map(str, [self.case, self.dtype, self.target, *flags]))

    @functools.cached_property
    def export(self):
        """The model, its inputs, and onnxruntime's result. With fixed shapes a number of segments is a constant."""
        arrays, function = self.case.arrays(self.dtype), self.case.function()
        arrays = [np.nan_to_num(array) if array.dtype.kind == "f" else array for array in arrays]
        if self.nan:
            [array for array in arrays if array.dtype == self.dtype][-1].flat[0] = np.nan
        expected = function(*arrays)
        if arrays[-1].ndim == 0 and not self.symbolic:
            function, arrays = _with_size(function, int(arrays[-1])), arrays[:-1]
        inputs = [_symbolic_type(array) for array in arrays] if self.symbolic else arrays
        if self.symbolic and self.case.label == "tuples":
            inputs[1] = INT64["n3", 2]  # the length of a tuple settles a rank
        return sf.to_model(function, *inputs, target=self.target, inline=True), arrays, expected


def _symbolic_type(array):
    """Dimensions of one size get one name, as they would in a model. TVM takes all nameless ones to be equal."""
    kind = getattr(onnx_types, ir.DataType.from_numpy(array.dtype).name)
    return kind[tuple(1 if size == 1 else f"n{size}" for size in array.shape)] if array.ndim else kind


def _with_size(function, size):
    @sf.script()
    def segments(values, index):
        return function(values, index, size)

    return segments


def trials(target, dtypes=("float32", "int32"), **flags):
    return [
        Trial(case, dtype, target, **flags)
        for case in CASES
        for dtype in map(np.dtype, dtypes)
        if dtype in case.dtypes
    ]


def trials_with_nan(target):
    """The variants that compare or exponentiate, which is where a NaN gets lost."""
    words = ("max", "min", "std", "logsumexp")
    return [
        trial for trial in trials(target, ["float32"], nan=True) if any(word in str(trial) for word in words)
    ]


def is_close(result, expected):
    rtol, atol = (2e-3, 1e-3) if expected.dtype == np.float16 else (1e-5, 1e-6)
    return result.shape == expected.shape and np.allclose(result, expected, rtol, atol, equal_nan=True)


class BackEnd:
    """A worker process, started anew after each crash."""

    def __init__(self, name, python=sys.executable):
        worker = Path(__file__).with_name("worker.cjs" if name == "web" else "worker.py")
        self._command, self._process = ["node", worker] if name == "web" else [python, worker, name], None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._process = None

    def outcome(self, trial):
        """One of right, wrong, refused and crashed; and the detail behind it."""
        model, arrays, expected = trial.export
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            onnx.save(model, folder / "model.onnx")
            (folder / "inputs.json").write_text(json.dumps([value.name for value in model.graph.input]))
            for number, array in enumerate(arrays):
                np.save(folder / f"input_{number}.npy", np.asarray(array, order="C"))
            if not (answer := self._ask(folder)):
                self.__exit__()
                return "crashed", ""
            if error := json.loads(answer):
                return "refused", " ".join(error.split())
            results = [np.load(folder / f"run_{number}.npy") for number in range(2)]
        for result in results:
            if not is_close(result, expected):
                return "wrong", f"{result.tolist()} for {expected.tolist()}"
        return "right", ""

    def run(self, model, calls):
        """One of ran, refused and crashed; and all the outputs for the arrays of each call, or else the error."""
        names = [value.name for value in model.graph.input]
        feeds = [
            {name: np.array(x, order="C") for name, x in zip(names, call, strict=True)} for call in calls
        ]
        with tempfile.TemporaryDirectory() as scratch:
            onnx.save(model, Path(scratch, "model.onnx"))
            (file := Path(scratch, "calls.pickle")).write_bytes(pickle.dumps(feeds))
            if not (answer := self._ask(scratch)):
                self.__exit__()
                return "crashed", ""
            if error := json.loads(answer):
                return "refused", " ".join(error.split())
            return "ran", pickle.loads(file.read_bytes())

    def _ask(self, folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = self._process or subprocess.Popen(
            self._command, text=True, cwd=tempfile.gettempdir(), **pipes
        )
        print(folder, file=self._process.stdin, flush=True)
        return (
            self._process.stdout.readline()
            if select.select([self._process.stdout], [], [], _TIMEOUT)[0]
            else ""
        )
