"""torch's exporter writes a mean as an overwrite, and only the node's metadata tells."""

import numpy as np
import pytest

import scatterfuncs as sf
from tests.repair.models import rules
from tests.support import runner

torch = pytest.importorskip("torch")

ARGS = torch.tensor([10.0, 20, 30]), torch.tensor([0, 0, 2]), torch.tensor([2.0, 6, 4])


def export(function, table=None):
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, x, i, mean: function(x, i, mean)})
    program = torch.onnx.export(module().eval(), ARGS, custom_translation_table=table, verbose=False)
    is_right = np.array_equal(runner(program.model_proto)(*map(np.asarray, ARGS)), function(*ARGS))
    return program.model_proto, is_right


@pytest.mark.parametrize("include_self", [True, False])
def test_a_mean_that_became_an_overwrite_is_reported_once(include_self):
    def mean(x, index, src):
        return x.scatter_reduce(0, index, src, reduce="mean", include_self=include_self)

    model, is_right = export(mean)
    assert not is_right
    assert [(finding.rule, finding.mendable) for finding in sf.lint(model)] == [("lost-mean", False)]
    assert sf.lint(model, ignore=["lost-mean"]) == []

    model, is_right = export(mean, sf.torch.translation_table())
    assert is_right
    is_maximum = any(a.s == b"max" for node in model.graph.node for a in node.attribute)
    assert set(rules(model)) == ({"lost-nan"} if is_maximum else set())


@pytest.mark.parametrize(
    "function",
    [
        lambda x, index, mean: x.scatter_reduce(0, index, mean, "amax", include_self=False),
        lambda x, index, mean: x.scatter_reduce(0, torch.arange(3), mean, "mean", include_self=False),
    ],
    ids=["another reduction", "one update each"],
)
def test_an_export_that_is_right_has_no_lost_mean(function):
    model, is_right = export(function)
    assert is_right
    is_maximum = any(a.s == b"max" for node in model.graph.node for a in node.attribute)
    assert set(rules(model)) == ({"lost-nan"} if is_maximum else set())
