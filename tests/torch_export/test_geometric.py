"""torch_geometric's layers, exported with dynamic sizes and run on others."""

import types

import numpy as np
import onnx_ir as ir
import pytest

from tests.back_ends.trials import BackEnd
from tests.support import runner

torch = pytest.importorskip("torch")
nn = pytest.importorskip("torch_geometric.nn")

from tests.torch_export.exporting import export  # noqa: E402
from tests.torch_export.zoo import Wrapper  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

WIDTH = 32
DYNAMIC = [{0: "N"}, {1: "E"}]
LAYERS = {
    "GCNConv": lambda: nn.GCNConv(WIDTH, WIDTH),
    "GATConv": lambda: nn.GATConv(WIDTH, 16, heads=2, add_self_loops=False),
    "SAGEConv": lambda: nn.SAGEConv(WIDTH, WIDTH),
    "PNAConv": lambda: nn.PNAConv(
        WIDTH, WIDTH, ["mean", "min", "max", "std"], ["identity", "amplification"], torch.tensor([1, 4, 3, 2])
    ),
    "EdgeConv": lambda: nn.EdgeConv(torch.nn.Linear(2 * WIDTH, WIDTH)),
}


def graph(nodes, edges):
    rng = np.random.default_rng(edges)
    return rng.standard_normal((nodes, WIDTH), np.float32), rng.integers(nodes, size=(2, edges))


def assert_runs_on_other_graphs(module, model):
    run = runner(model, threads=2)
    for arrays in (graph(11, 40), graph(6, 0), graph(1, 1), graph(900, 6000)):
        expected = module(*map(torch.from_numpy, arrays)).detach().numpy()
        np.testing.assert_allclose(run(*arrays), expected, rtol=1e-3, atol=1e-4, strict=True)


def sorts_in(model):
    return sum(node.attributes.get_int("largest") == 0 for node in ir.from_proto(model).graph.all_nodes())


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    torch.manual_seed(0)
    layer = LAYERS[name]()
    model = export(layer, *graph(7, 20), dynamic=DYNAMIC)
    assert any(node.name.startswith(("scatter_slices", "scatter_gathered")) for node in model.graph.node)
    assert_runs_on_other_graphs(layer, model)


def test_layers_share_one_sort_and_never_build_their_messages():
    torch.manual_seed(0)
    network = nn.GraphSAGE(WIDTH, 48, num_layers=2, aggr="sum")
    model = export(network, *graph(7, 20), dynamic=DYNAMIC)
    assert sorts_in(model) == 1
    assert not any(name.startswith("index_select") for node in model.graph.node for name in node.output)
    assert_runs_on_other_graphs(network, model)


def test_layers_that_each_add_self_loops_share_one_sort():
    torch.manual_seed(0)
    network = nn.GCN(WIDTH, 48, num_layers=2)
    model = export(network, *graph(7, 20), dynamic=DYNAMIC)
    assert sorts_in(model) == 1
    assert_runs_on_other_graphs(network, model)


def test_indices_that_are_computed_differently_have_their_own_sorts():
    def function(_, x, edges):
        source, target = edges
        rows = x[source]
        for index in (source, target, target // 2, target // 3, edges[1] // 3 + 0 * source):
            x = x.index_add(0, index, rows)
        return x.index_add(0, target[1:], rows[1:])

    module = Wrapper(None, function)
    model = export(module, *graph(7, 20), dynamic=DYNAMIC)
    assert sorts_in(model) == 6
    arrays = graph(900, 6000)
    expected = module(*map(torch.from_numpy, arrays)).numpy()
    np.testing.assert_allclose(runner(model, threads=2)(*arrays), expected, atol=1e-4)


def test_the_default_target_on_openvino():
    pytest.importorskip("openvino")
    layer = LAYERS["SAGEConv"]()

    def function(module, x, edges):
        return x.index_copy(0, edges[0], module(x, edges)[edges[0]])

    module = Wrapper(layer, function)
    model = export(module, *graph(7, 20), dynamic=DYNAMIC)
    with BackEnd("openvino") as openvino:
        for arrays in (graph(11, 40), graph(900, 6000)):
            expected = module(*map(torch.from_numpy, arrays)).detach().numpy()
            assert openvino.outcome(types.SimpleNamespace(export=(model, arrays, expected))) == ("right", "")


def test_softmax_by_pointers():
    from torch_geometric.utils import softmax

    arrays = np.float32([0, 0, 5]), np.array([0, 2, 3])
    assert runner(export(lambda x, p: softmax(x, ptr=p), *arrays))(*arrays).tolist() == [0.5, 0.5, 1]


def test_global_pooling():
    def pool(x, batch, graphs):
        pools = (nn.global_add_pool, nn.global_mean_pool, nn.global_max_pool)
        return torch.cat([each(x, batch, graphs.shape[0]) for each in pools], 1)

    def draw(nodes, graphs):
        batch = np.sort(np.random.default_rng(nodes).integers(graphs, size=nodes))
        return graph(max(nodes, 1), 0)[0][:nodes], batch, np.zeros(graphs)

    run = runner(export(pool, *draw(9, 3), dynamic=[{0: "N"}, {0: "N"}, {0: "G"}]))
    for arrays in (draw(30, 5), draw(2, 6), draw(0, 2)):
        expected = pool(*map(torch.from_numpy, arrays)).numpy()
        np.testing.assert_allclose(run(*arrays), expected, rtol=1e-5, atol=1e-6, strict=True)
