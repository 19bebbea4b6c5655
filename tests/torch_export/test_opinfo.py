"""All of the sweep in benchmarks/pytorch/opinfo.py, with the table."""

import pytest

torch = pytest.importorskip("torch")

from scatterfuncs.torch import translation_table  # noqa: E402
from tests.torch_export import opinfo  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


PARTS = 4  # so that several processes share the work


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(("dtype", "total"), [("float32", 495), ("float16", 495), ("int64", 273)])
def test_every_sample_is_right(dtype, total, part):
    samples = opinfo.all_samples(getattr(torch, dtype))
    assert len(samples) == total
    counts = opinfo.sweep(samples[part * total // PARTS : (part + 1) * total // PARTS], translation_table())
    assert {name: set(count) for name, count in counts.items()} == {name: {"right"} for name in counts}


def test_the_sweep_notices_a_wrong_value():
    arguments = ((torch.ones(2), 0, torch.tensor([0]), torch.tensor([5.0]), "mean"), {})
    sample = opinfo.Sample("scatter_reduce", torch.scatter_reduce, arguments)
    assert opinfo.outcomes([sample], None) == ["wrong"]
