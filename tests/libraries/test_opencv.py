"""The stand-ins for OpenCV against OpenCV, which computes 8-bit images in fixed point."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxscript import UINT8

from tests.libraries.cases import assert_refused, check_cases, listed
from tests.scripting.generated import define, exported, needs_numpy_2

pytestmark = needs_numpy_2
NAMES = {"cv2": pytest.importorskip("cv2")}

RESIZES = [
    f"cv2.resize(x, {size}, interpolation=cv2.INTER_{kind})"
    for kind in ("NEAREST", "LINEAR", "AREA")
    for size in ("(7, 5)", "(31, 6)", "None, fx=0.5, fy=0.5")
]
EXACT = listed(
    """cv2.cvtColor(x, cv2.COLOR_RGB2BGR); cv2.cvtColor(x, cv2.COLOR_BGR2GRAY); cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)
    cv2.cvtColor(x[..., :1], cv2.COLOR_GRAY2RGB); cv2.copyMakeBorder(x, 1, 0, 2, 3, cv2.BORDER_CONSTANT, value=9)
    cv2.copyMakeBorder(x, 0, len(x), 1, 1, cv2.BORDER_CONSTANT, value=(1.5, 300, -2))
    cv2.copyMakeBorder(x[..., 0], 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    cv2.resize(x[..., :1], (9, len(x) * 2), interpolation=cv2.INTER_NEAREST)"""
) + [
    f"cv2.copyMakeBorder(x, 1, 2, 30, 0, cv2.BORDER_{kind})"
    for kind in ("REPLICATE", "REFLECT", "DEFAULT", "WRAP")
]


def image(dtype, *shape):
    return {"x": (np.random.default_rng(0).random(shape) * 256).astype(dtype)}


def test_images_of_any_size():
    images = [image("u1", *size, 3) for size in [(20, 28), (15, 11), (5, 7), (2, 3), (97, 131)]]
    others = ["cv2.resize(x[..., 0], (len(x), 4))", "cv2.resize(x, None, fx=9 / len(x), fy=2)"]
    check_cases(RESIZES + others, *images, names=NAMES, types=[UINT8["H", "W", 3]], levels=1)
    check_cases(EXACT, *images, names=NAMES, types=[UINT8["H", "W", 3]])


@pytest.mark.parametrize(("dtype", "levels"), [("f4", 0), ("u2", 1)])
def test_other_types_at_a_fixed_size(dtype, levels):
    check_cases(RESIZES + EXACT, image(dtype, 18, 13, 4), names=NAMES, fixed=True, levels=levels)


@pytest.mark.parametrize("case", [EXACT[0], EXACT[4]])
def test_a_default_session_moves_whole_planes(case, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    function = define("x", [f"return {case}"], **NAMES)
    model = exported(function, image("u1", 8, 9, 3)["x"], fixed=True)
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    gathers = [
        node for node in onnx.load(options.optimized_model_filepath).graph.node if node.op_type == "Gather"
    ]
    assert gathers
    assert {each.i for node in gathers for each in node.attribute} <= {0}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("cv2.resize(x, (2, 2), interpolation=cv2.INTER_CUBIC)", "interpolation must be"),
        ("cv2.resize(x, (2, 2), x)", "dst is not supported"),
        ("cv2.resize(x.astype(int), (2, 2))", "got 3 dimensions of int64"),
        ("cv2.cvtColor(x, cv2.COLOR_BGR2HSV)", "code must convert among"),
        ("cv2.blur(x, (3, 3))", "blur is not supported"),
    ],
)
def test_what_is_refused_is_named(case, message):
    assert_refused(case, message, NAMES, image("u1", 4, 4, 3)["x"])
