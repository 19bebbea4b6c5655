"""Real torch_geometric networks, exported by torch alone."""

import warnings

import numpy as np
import onnx
import pytest

from tests.repair.models import calls, mended, rules
from tests.support import runner

torch = pytest.importorskip("torch")
with warnings.catch_warnings(action="ignore"):
    nn = pytest.importorskip("torch_geometric.nn")

LAYERS = {
    "mean": lambda: nn.SAGEConv(32, 32),
    "max": lambda: nn.SAGEConv(32, 32, aggr="max"),
    "sum": lambda: nn.GCNConv(32, 32),
    "softmax": lambda: nn.GATConv(32, 16, heads=2),
}


class Network(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.first, self.second = layer(), layer()

    def forward(self, x, edges):
        return self.second(self.first(x, edges).relu(), edges)


@pytest.mark.parametrize(
    ("pattern", "dynamo", "dynamic"),
    [
        ("mean", True, True),
        ("mean", False, True),
        ("max", True, True),
        ("sum", False, True),
        ("sum", True, True),
        ("softmax", True, False),
        ("softmax", False, True),
    ],
)
def test_layers_keep_their_values_and_share_one_sort(pattern, dynamo, dynamic, tmp_path):
    torch.manual_seed(0)
    network = Network(LAYERS[pattern]).eval()
    x, edges = torch.randn(300, 32), torch.randint(0, 290, (2, 5000))
    sizes = {"x": {0: "N"}, "edges": {1: "E"}} if dynamic else None
    options = {"dynamic_shapes" if dynamo else "dynamic_axes": sizes, "dynamo": dynamo, "opset_version": 18}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (x, edges), tmp_path / "m.onnx", input_names=["x", "edges"], **options)
    model = onnx.load(tmp_path / "m.onnx")
    assert set(rules(model)) == {"slow-scatter", *["lost-nan"] * (pattern == "softmax")}
    result = mended(model, inline=False)
    assert len(calls(result, "sort_rows")) == 1
    if pattern != "softmax":
        assert len([node for node in calls(result, "scatter_rows") if any(node.input[3:4])]) == 2
        assert not [n for n in calls(result, "Gather") if any(a.i == -2 for a in n.attribute)]
    expected = network(x, edges).detach().numpy()
    np.testing.assert_allclose(runner(result, threads=2)(x.numpy(), edges.numpy()), expected, atol=1e-5)
