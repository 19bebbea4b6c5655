"""Five kinds of network that scatter, each small and large, as torch's own two exporters write them."""

import io
import warnings

import onnx
import torch
from torch_geometric.nn import SAGEConv


class Cache(torch.nn.Module):
    """Attention that first writes its keys and values into a cache."""

    def forward(self, keys, values, positions, query, key, value):
        keys, values = keys.index_copy(2, positions, key), values.index_copy(2, positions, value)
        return (query @ keys.transpose(2, 3)).softmax(-1) @ values, keys, values


class Experts(torch.nn.Module):
    """Each token goes to two of four experts, whose results are added up."""

    def __init__(self, width):
        super().__init__()
        self.router = torch.nn.Linear(width, 4)
        self.experts = torch.nn.ModuleList(torch.nn.Linear(width, width) for _ in range(4))

    def forward(self, x):
        weights, chosen = self.router(x).softmax(-1).topk(2)
        result = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            tokens, places = torch.where(chosen == number)
            rows = expert(x[tokens]) * weights[tokens, places, None]
            result = result.scatter_add(0, tokens[:, None].expand_as(rows), rows)
        return result


class Head(torch.nn.Module):
    """Decodes boxes by assigning to slices."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(32, 24, 1)

    def forward(self, x, grid):
        y = self.conv(x).permute(0, 2, 3, 1).sigmoid()
        y[..., 0:2] = (y[..., 0:2] * 2 + grid) * 8
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2
        y[..., 4::2] += 1
        return y


class Splat(torch.nn.Module):
    """Adds the features of points into the cells of a bird's-eye view."""

    def __init__(self, side):
        super().__init__()
        self.side = side

    def forward(self, features, rows, columns):
        view = features.new_zeros(self.side, self.side, features.shape[1])
        return view.index_put((rows, columns), features, accumulate=True)


class Graph(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = SAGEConv(width, width), SAGEConv(width, width)

    def forward(self, x, edges):
        return self.second(self.first(x, edges).relu(), edges)


def cache(room, tokens):
    past, new = (1, 8, room, 64), (1, 8, tokens, 64)
    tensors = [torch.randn(shape) / 4 for shape in (past, past, new, new, new)]
    return Cache(), (*tensors[:2], torch.arange(tokens) + 3, *tensors[2:])


def experts(tokens, width):
    return Experts(width), (torch.randn(tokens, width),)


def head(batch, side):
    return Head(), (torch.randn(batch, 32, side, side), torch.rand(1, side, side, 2))


def splat(points, width, side):
    return Splat(side), (torch.randn(points, width), *torch.randint(0, side, (2, points)))


def graph(nodes, edges, width):
    return Graph(width), (torch.randn(nodes, width), torch.randint(0, nodes, (2, edges)))


MODELS = {
    "Key-value cache": (cache, {"1 token into 128": (128, 1), "256 tokens into 2,048": (2048, 256)}),
    "Mixture of experts": (experts, {"16 tokens of 32": (16, 32), "4,096 tokens of 256": (4096, 256)}),
    "Detection head": (head, {"10 x 10": (1, 10), "4 x 80 x 80": (4, 80)}),
    "Bird's-eye-view splat": (
        splat,
        {"200 points of 8": (200, 8, 16), "100,000 points of 64": (100_000, 64, 128)},
    ),
    "Graph network": (
        graph,
        {"100 edges of 16": (25, 100, 16), "100,000 edges of 64": (10_000, 100_000, 64)},
    ),
}


def export(network, inputs, *, dynamo):
    options = {"opset_version": 18, "dynamo": dynamo, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            return torch.onnx.export(network.eval(), inputs, **options).model_proto
        torch.onnx.export(network.eval(), inputs, file := io.BytesIO(), **options)
    return onnx.load_from_string(file.getvalue())
