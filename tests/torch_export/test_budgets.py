"""How many operators the table adds to torch's own export: other than Constant, subgraphs included."""

import onnx_ir as ir
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from scatterfuncs.torch import translation_table  # noqa: E402
from tests.torch_export import zoo  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

CONTROL_FLOW = {"If", "Loop", "Scan", "NonZero", "Unique", "Compress"}


def graphs(module, tensors, dynamic=None):
    """Without the table, for the default target, and for `plain`."""
    for table in (None, translation_table(), translation_table(target="plain")):
        options = {
            "dynamic_shapes": dynamic and (dynamic,),
            "custom_translation_table": table,
            "verbose": False,
        }
        yield torch.onnx.export(module.eval(), tuple(tensors), **options).model.graph


def operators(graph):
    return [node.op_type for node in graph.all_nodes() if node.op_type != "Constant"]


def scatters(found):
    return sum(name.startswith("Scatter") for name in found)


def assert_within_fixed_budget(own, *others, count=None):
    for ours in others:
        assert len(ours) <= len(own) + 12 * (count or scatters(own))
        assert sum(name in CONTROL_FLOW for name in ours) <= sum(name in CONTROL_FLOW for name in own)


def experts(_, x, chosen):
    result = torch.zeros_like(x)
    for expert in range(2):
        tokens, _ = torch.where(chosen == expert)
        result.index_add_(0, tokens, x[tokens] * (expert + 2))
    return result


X, INDEX = torch.ones(6, 64), torch.tensor([0, 2])
CALLS = {
    "a cache write": (
        lambda _, x, i, u: x.index_copy(2, i, u),
        torch.ones(1, 2, 8, 4),
        INDEX,
        torch.ones(1, 2, 2, 4),
    ),
    "rows": (lambda _, x, i, u: x.index_put((i,), u), X, INDEX, X[:2].clone()),
    "pairs": (lambda _, x, i, u: x.index_put((i, i), u, accumulate=True), X, INDEX, torch.ones(2)),
    "a mask": (lambda _, x, mask: x.index_put((mask,), torch.tensor(0.5)), X, X > 0),
    "a maximum": (lambda _, x, i: x.scatter_reduce(0, i, x, "amax", include_self=False), X, X.long()),
    "a slice": (lambda _, x, u: x.slice_scatter(u, 0, 1, 3), X, X[:2].clone()),
}


def test_single_calls_with_fixed_shapes():
    def together(_, *tensors):
        remaining = iter(tensors)
        return [function(None, *(next(remaining) for _ in some)) for function, *some in CALLS.values()]

    tensors = [tensor.clone() for _, *some in CALLS.values() for tensor in some]
    exports = list(graphs(zoo.Wrapper(None, together), tensors))
    for position in range(len(CALLS)):
        parts = (ir.convenience.extract(g, list(g.inputs), [g.outputs[position]]) for g in exports)
        assert_within_fixed_budget(*map(operators, parts), count=1)


def test_experts_whose_sizes_depend_on_values():
    assert_within_fixed_budget(*map(operators, graphs(zoo.Wrapper(None, experts), (X, torch.zeros(6, 2)))))


@pytest.mark.parametrize("name", ["GCN", "PNA"])
def test_a_graph_network(name):
    model = zoo.MODELS[name]()
    tensors = model.draw(*model.sizes["small"])
    assert_within_fixed_budget(*map(operators, graphs(model.module, tensors)))
    own, default, plain = map(operators, graphs(model.module, tensors, model.dynamic))
    assert len(plain) <= 2 * len(own)
    assert len(default) <= len(own) + 350 * scatters(own)
    assert "If" not in plain
