"""Variants and scripts inside a user's own entry of the table."""

import numpy as np
import pytest
from onnxscript import opset18 as op

import scatterfuncs as sf
from tests.support import assert_same, runner

torch = pytest.importorskip("torch")

from tests.torch_export.exporting import export  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

ARRAYS = np.float64([[2], [6], [4]]), np.array([0, 0, 2])


@torch.library.custom_op("test_entries::pool", mutates_args=())
def pool(x: torch.Tensor, index: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    raise NotImplementedError


@pool.register_fake
def _(x, index, size):
    return x.new_empty(size, x.shape[1]), index.new_empty(size, x.shape[1])


def exported(entry, **options):
    entries = {torch.ops.test_entries.pool.default: entry}
    return export(lambda x, i: pool(x, i, 3), *ARRAYS, dynamic=[{0: "E"}] * 2, entries=entries, **options)


@pytest.mark.parametrize("target", ["onnxruntime", "portable"])
def test_an_entry_that_returns_the_results_of_two_variants(target):
    def entry(x, index, size):
        return sf.segment_reduce(x, index, size, reduction="max"), sf.segment_argmax(op.Abs(x), index, size)

    model = exported(entry, target=target)
    assert [x.tolist() for x in runner(model)(*ARRAYS)] == [[[6], [0], [4]], [[1], [3], [2]]]
    reductions = {a.s for node in model.graph.node for a in node.attribute if a.name == "reduction"}
    assert (b"max" in reductions) == (target != "portable")


def test_a_script_keeps_its_callees_and_its_literals():
    @sf.script()
    def entry(x, index, size: int):
        return sf.segment_reduce(x, index, size) * 1.000001 + 1e-9, sf.segment_argmin(x, index, size)

    sums, positions = runner(exported(entry))(*ARRAYS)
    assert_same(sums, np.float64([[8], [0], [4]]) * 1.000001 + 1e-9)
    assert positions.tolist() == [[0], [3], [2]]
