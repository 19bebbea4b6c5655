"""A seeded part of the sweep in benchmarks/torch_opinfo.py."""

import random

import pytest

torch = pytest.importorskip("torch")

from benchmarks import torch_opinfo  # noqa: E402
from scatterfuncs.torch import translation_table  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_sample_of_each_operator_is_right():
    samples = torch_opinfo.all_samples(torch.int64) + torch_opinfo.all_samples(torch.float32)
    random.Random(0).shuffle(samples)
    chosen = {sample.name: sample for sample in samples}
    counts = torch_opinfo.sweep(list(chosen.values()), translation_table())
    assert counts == {name: {"right": 1} for name in torch_opinfo.OPERATORS}


def test_the_sweep_notices_a_wrong_value():
    arguments = ((torch.ones(2), 0, torch.tensor([0]), torch.tensor([5.0]), "mean"), {})
    sample = torch_opinfo.Sample("scatter_reduce", torch.scatter_reduce, arguments)
    assert torch_opinfo.outcomes([sample], None) == ["wrong"]
