"""Networks that scatter, with random weights, and their inputs."""

import dataclasses
import types
from collections.abc import Callable

import torch
from torch_geometric import nn

WIDTH = 64
ANY = torch.export.Dim.DYNAMIC
GRAPHS = {"small": (30, 64, 2), "large": (5000, 100_000, 100)}


@dataclasses.dataclass
class Model:
    """`draw(*sizes[name])` gives inputs, and `dynamic` has the dimensions of each that may vary."""

    module: torch.nn.Module
    draw: Callable
    dynamic: tuple
    sizes: dict
    is_graph_network: bool = False


class Wrapper(torch.nn.Module):
    """Calls `function(inner, *tensors)`."""

    def __init__(self, inner, function):
        super().__init__()
        self.inner, self.function = inner, function

    def forward(self, *tensors):
        return self.function(self.inner, *tensors)


def graph(nodes, edges, graphs):
    """Features, edges, the graph of each node, and a tensor with an element for each graph."""
    batch = torch.randint(graphs, (nodes,)).sort().values
    return torch.randn(nodes, WIDTH), torch.randint(nodes, (2, edges)), batch, torch.zeros(graphs)


def on_nodes(network):
    module = Wrapper(network, lambda network, x, edges: network(x, edges))
    return Model(module, lambda *sizes: graph(*sizes)[:2], ({0: ANY}, {1: ANY}), GRAPHS, True)


def gcn():
    return on_nodes(nn.GCN(WIDTH, WIDTH, num_layers=2))


def gatv2():
    return on_nodes(nn.GAT(WIDTH, WIDTH, num_layers=2, v2=True, heads=4))


def pna():
    options = {"aggregators": ["mean", "min", "max", "std"], "scalers": ["identity", "amplification"]}
    return on_nodes(nn.PNA(WIDTH, WIDTH, num_layers=1, deg=torch.tensor([1, 4, 3, 2]), **options))


def gin():
    def forward(network, x, edges, batch, graphs):
        return nn.global_mean_pool(network(x, edges), batch, graphs.shape[0])

    module = Wrapper(nn.GIN(WIDTH, WIDTH, num_layers=2), forward)
    return Model(module, graph, ({0: ANY}, {1: ANY}, {0: ANY}, {0: ANY}), GRAPHS, True)


def schnet():
    """One molecule, whose neighbour list is an input, since `radius_graph` has no ONNX form."""

    def forward(network, numbers, positions, edges):
        distances = (positions[edges[0]] - positions[edges[1]]).norm(dim=-1)
        h, features = network.embedding(numbers), network.distance_expansion(distances)
        for interaction in network.interactions:
            h = h + interaction(h, edges, distances, features)
        return network.lin2(network.act(network.lin1(h))).mean(0)

    def draw(nodes, edges, _):
        return torch.randint(1, 10, (nodes,)), torch.randn(nodes, 3), torch.randint(nodes, (2, edges))

    module = Wrapper(nn.SchNet(WIDTH, WIDTH, num_interactions=2, num_gaussians=16), forward)
    return Model(module, draw, ({0: ANY}, {0: ANY}, {1: ANY}), GRAPHS, True)


TINY = {"hidden_size": WIDTH, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
TINY |= {"num_hidden_layers": 1, "vocab_size": 100}


def every_expert(self, x, chosen, weights):
    """In place of the loop over just the experts that were chosen, which torch cannot export."""
    result = torch.zeros_like(x)
    for expert in range(self.num_experts):
        tokens, places = torch.where(chosen == expert)
        gate, up = torch.nn.functional.linear(x[tokens], self.gate_up_proj[expert]).chunk(2, dim=-1)
        rows = torch.nn.functional.linear(self.act_fn(gate) * up, self.down_proj[expert])
        result.index_add_(0, tokens, rows * weights[tokens, places, None])
    return result


def mixtral():
    """The sparse block of a layer: a router and eight experts, two for each token."""
    import transformers

    block = transformers.MixtralModel(transformers.MixtralConfig(**TINY, initializer_range=0.2)).layers[0].mlp
    block.experts.forward = types.MethodType(every_expert, block.experts)
    sizes = {"small": (1,), "large": (4096,), "traced": (5,)}
    module = Wrapper(block, lambda block, x: block(x))
    return Model(module, lambda tokens: (torch.randn(1, tokens, WIDTH),), ({1: ANY},), sizes)


def static_cache():
    """One step of a Llama, which takes its key-value cache and gives it back."""
    import transformers

    config, room = transformers.LlamaConfig(**TINY, attn_implementation="eager"), 1024

    def forward(llama, tokens, length, keys, values):
        cache = transformers.StaticCache(config, max_cache_len=room)
        (layer,) = cache.layers
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values, layer.cumulative_length = keys.clone(), values.clone(), length.clone()
        return llama(tokens, past_key_values=cache).last_hidden_state, layer.keys, layer.values

    def draw(tokens):
        return torch.randint(100, (1, tokens)), torch.tensor(7), *torch.randn(2, 1, 2, room, 16)

    sizes = {"small": (1,), "large": (512,), "traced": (5,)}
    return Model(Wrapper(transformers.LlamaModel(config), forward), draw, ({1: ANY}, {}, {}, {}), sizes)


def point_pillars():
    """The encoder with dynamic pillars: points are centred, embedded, and pooled into a grid of 64 by 64."""
    import torch_scatter

    def forward(linear, points):
        cells = (points[:, :2] * 64).long()
        pillars = cells[:, 0] * 64 + cells[:, 1]
        centres = torch_scatter.scatter_mean(points[:, :3], pillars, dim=0, dim_size=64 * 64)
        features = linear(torch.cat([points, points[:, :3] - centres[pillars]], 1)).relu()
        return torch_scatter.scatter_max(features, pillars, dim=0, dim_size=64 * 64)[0].T.reshape(-1, 64, 64)

    module, sizes = Wrapper(torch.nn.Linear(7, WIDTH), forward), {"small": (100,), "large": (100_000,)}
    return Model(module, lambda points: (torch.rand(points, 4),), ({0: ANY},), sizes)


MODELS = {
    "GCN": gcn,
    "GIN with pooling": gin,
    "GATv2": gatv2,
    "PNA": pna,
    "SchNet": schnet,
    "Mixture of experts": mixtral,
    "Static cache": static_cache,
    "PointPillars": point_pillars,
}
