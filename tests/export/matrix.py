"""Every family of variants, crossed with opsets, targets, inlining and element types."""

import dataclasses
import itertools
import random

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator
from onnxscript import onnx_types

import scatterfuncs as sf
from scatterfuncs.lowering.primitives import kernel_of
from scatterfuncs.lowering.targets import TARGETS
from scatterfuncs.opsets.convert import NEWEST_OPSET, OLDEST_OPSET
from tests.support import OLD_RELEASES, runner

OPSETS = range(OLDEST_OPSET, NEWEST_OPSET + 1)
FLOATS = [np.dtype(t) for t in (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)]
NUMBERS = FLOATS + [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*NUMBERS, np.dtype(bool)]


@dataclasses.dataclass(frozen=True)
class Case:
    variant: str
    options: dict
    tensors: tuple
    """The shape of each tensor of values, or the array of each other one."""
    dtypes: list = dataclasses.field(default_factory=lambda: DTYPES)
    label: str = ""

    def __str__(self):
        words = [value for value in self.options.values() if isinstance(value, str)]
        return "-".join(filter(None, [self.variant, *words, self.label]))

    def function(self):
        return getattr(sf, self.variant).function(**self.options)

    def arrays(self, dtype):
        """Small whole numbers, so that no order of summing rounds; and a NaN for max and min."""
        rng = np.random.default_rng(0)
        low = 0 if dtype.kind in "ub" else -3
        arrays = [
            tensor if isinstance(tensor, np.ndarray) else rng.integers(low, 4, tensor).astype(dtype)
            for tensor in self.tensors
        ]
        if dtype in FLOATS and self.options.get("reduction") in ("max", "min"):
            [array for array in arrays if array.dtype == dtype][-1].flat[0] = np.nan
        return arrays


# Row 1 is named more often than one block of the tree holds.
ROWS = np.array([1, 3, 1, 1, 0, 1, 1, 3, 1, 1, 1, 1])
SIGNED_ROWS = np.where(ROWS == 3, -2, ROWS)
ELEMENTS = np.array([[0, 2, -1, 0], [1, 1, 1, 1]])
SEGMENTS = ((12, 3), np.where(ROWS == 0, -1, ROWS), np.array(5))
WINDOWS = sf.ScatterDims((1,), (0,), (0, 1), 1)
STARTS = np.array([[0, 0], [0, 1], [4, 3], [2, 2]])
REDUCTIONS = ["none", "add", "mul", "max", "min", "mean"]


def _each(variant, options, tensors, reductions=REDUCTIONS):
    return [
        Case(variant, {**options, "reduction": r}, tensors, NUMBERS if r == "mean" else DTYPES)
        for r in reductions
    ]


CASES = [
    *_each("scatter_nd", {}, ((5, 3), SIGNED_ROWS[:, None], (12, 3))),
    *_each("scatter_elements", {"axis": 1}, ((2, 3), ELEMENTS, (2, 4))),
    Case("tensor_scatter", {"mode": "linear"}, ((2, 4, 3), (2, 2, 3), np.array([0, 2]))),
    Case("tensor_scatter", {"mode": "circular"}, ((2, 4, 3), (2, 2, 3), np.array([3, 6]))),
    *_each("segment_reduce", {}, SEGMENTS, REDUCTIONS[1:]),
    *(Case("segment_reduce", {"reduction": r}, SEGMENTS, FLOATS) for r in ("std", "logsumexp")),
    Case("segment_softmax", {}, SEGMENTS, FLOATS),
    Case("segment_argmax", {}, SEGMENTS),
    *_each("segment_csr", {}, ((12, 3), np.array([0, 2, 2, 12])), ["add", "max"]),
    *_each("xla_scatter", {"dims": WINDOWS}, ((5, 4), STARTS, (4, 2)), ["none", "add", "max"]),
    Case("dynamic_update_slice", {}, ((5, 4), (2, 2), np.array([4, 1]))),
    *_each(
        "scatter_reduce", {"dim": 1, "include_self": False}, ((2, 3), abs(ELEMENTS), (2, 4)), ["max", "mean"]
    ),
    *_each("index_reduce", {"dim": 0}, ((5, 3), ROWS, (12, 3)), ["mul"]),
    Case("index_add", {"dim": 1}, ((3, 5), ROWS, (3, 12))),
    Case("index_copy", {"dim": 0}, ((5, 3), ROWS, (12, 3))),
    Case("index_fill", {"dim": 0, "value": 1}, ((5, 3), ROWS)),
    Case("index_put", {"indices": 2, "accumulate": True}, ((5, 4), ROWS, ROWS[::-1].copy(), (12,))),
    Case("masked_scatter", {}, ((2, 4), ELEMENTS > 0, (6,))),
    Case("slice_scatter", {"start": 1, "step": 2}, ((5, 3), (2, 3))),
    Case("select_scatter", {"dim": 1, "index": -1}, ((5, 3), (5,))),
    Case("diagonal_scatter", {"offset": 1}, ((3, 4), (3,))),
    Case("bincount", {"weights": True}, (ROWS, (12,)), FLOATS),
    Case("identity_like", {"reduction": "max"}, ((2,),)),
    Case("fill_where", {"value": 1}, (np.array([True, False]), (2,))),
]


@dataclasses.dataclass(frozen=True)
class Combination:
    case: Case
    opset: int
    target: str
    inline: bool
    dtype: np.dtype
    symbolic: bool

    def __str__(self):
        flags = [name for name in ("inline", "symbolic") if getattr(self, name)]
        return "-".join(map(str, [self.case, self.opset, self.target, self.dtype, *flags]))

    def export(self):
        inputs = self.case.arrays(self.dtype)
        if self.symbolic:
            inputs = [_symbolic_type(array) for array in inputs]
        return sf.to_model(
            self.case.function(), *inputs, opset=self.opset, target=self.target, inline=self.inline
        )

    def check(self):
        """The model is valid, is as asked, and gives the default export's values in both runtimes."""
        model, arrays = self.export(), self.case.arrays(self.dtype)
        onnx.checker.check_model(model, full_check=True)
        check_form(model, self.opset, self.target, self.inline)
        feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
        expected = self.case.function()(*arrays)
        with np.errstate(all="ignore"):
            runs = [runner(model)(feeds)]
            runs += [] if OLD_RELEASES else [ReferenceEvaluator(model).run(None, feeds)]
        for (result,) in runs:
            assert_same(np.asarray(result), expected)


def _symbolic_type(array):
    tensor_type = getattr(onnx_types, ir.DataType.from_numpy(array.dtype).name)
    # ScatterND's output has a rank only if the length of an index tuple is known.
    return tensor_type[tuple(1 if size == 1 else None for size in array.shape)] if array.ndim else tensor_type


def assert_same(result, expected):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if result.dtype in FLOATS:
        rtol = 4 * float(ml_dtypes.finfo(result.dtype).eps)
        np.testing.assert_allclose(
            result.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=rtol
        )
    else:
        np.testing.assert_array_equal(result, expected)


def check_form(proto, opset, target, inline):
    model = ir.from_proto(proto)
    scopes = [model.graph, *model.functions.values()]
    assert {scope.opset_imports.get("", opset) for scope in scopes} == {opset}
    kept = [
        function for function in model.functions.values() if target != "kernels" or not kernel_of(function)
    ]
    assert not (inline and kept)  # a kernel needs a call to replace
    if target == "portable":
        nodes = [node for scope in scopes for node in scope.all_nodes()]
        assert not [
            node.name for node in nodes if node.op_type == "CastLike" or "reduction" in node.attributes
        ]


def combinations():
    """Each case at each opset, target and inlining, with a seeded choice of element type and shapes."""
    rng = random.Random(0)
    return [
        Combination(case, opset, target, inline, rng.choice(case.dtypes), rng.random() < 0.5)
        for case, opset, target, inline in itertools.product(CASES, OPSETS, TARGETS, (False, True))
    ]


def sample(count, seed=0):
    return random.Random(seed).sample(combinations(), count)
