"""Every variant on tract, MNN and OpenVINO, with the targets that the manual recommends there, and unoptimised."""

import contextlib
import importlib.util

import numpy as np
import pytest

import scatterfuncs as sf
from tests.back_ends.trials import BackEnd, Trial, trials, trials_with_nan
from tests.export.matrix import Case

# tract needs to know each size, and aborts on a negative entry in the index of a GatherND.
TRACT_LACKS = ("bincount", "scatter_nd-add-tuples-float32-plain", "scatter_nd-add-tuples-int32-plain")

MEAN = Case("scatter_nd", {"reduction": "mean"}, (np.int32([0]), np.array([[0]]), np.int32([-6])))
RUNS = [
    *(
        ("tract", t)
        for target in ("plain", "portable")
        for t in trials(target)
        if not str(t).startswith(TRACT_LACKS)
    ),
    *(("mnn", t) for t in trials("portable")),
    *(("mnn", t) for t in trials("portable", ["float32"], symbolic=True) if "select_scatter" in str(t)),
    *(("openvino", t) for t in trials("plain")),
    *(("unoptimised", t) for t in (*trials("onnxruntime", ["float32"]), *trials_with_nan("onnxruntime"))),
    *(
        (name, t)
        for name, target in (("tract", "plain"), ("openvino", "plain"), ("mnn", "portable"))
        for t in trials_with_nan(target)
    ),
    *(
        ("openvino", Trial(MEAN, np.dtype("int32"), target))
        for target in ("onnxruntime", "native", "portable")
    ),
]


@pytest.fixture(scope="module")
def back_ends():
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(BackEnd(name)) for name in ("tract", "mnn", "openvino", "unoptimised")
        }


@pytest.mark.parametrize(("name", "trial"), RUNS, ids=str)
def test_it_is_right(back_ends, name, trial):
    if importlib.util.find_spec({"mnn": "MNN", "unoptimised": "onnxruntime"}.get(name, name)) is None:
        pytest.skip("needs the extra back-ends")
    assert back_ends[name].outcome(trial) == ("right", "")


def test_the_mean_that_they_are_held_to_rounds_down():
    assert sf.scatter_nd(*MEAN.tensors, reduction="mean").tolist() == [-3]
