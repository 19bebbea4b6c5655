import numpy as np
import pytest
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf
from tests.support import TARGETS, assert_same, random_values, runner

NODES, EDGES, WIDTH = 200, 5_000, 32
RNG = np.random.default_rng(0)
X = random_values(RNG, "float32", (NODES, WIDTH))
EDGE_INDEX = RNG.integers(0, NODES, (2, EDGES))


def propagate(x, times):
    for _ in range(times):
        result = np.zeros_like(x)
        np.add.at(result, EDGE_INDEX[1], x[EDGE_INDEX[0]])
        x = result
    return x


def sorts(model):
    """The nodes of the main graph that sort for several calls, once no call is left that sorts for itself."""
    for function in model.functions:
        if function.name.startswith(("scatter_rows", "segment_rows")):
            assert "order" in function.input
    return [node for node in model.graph.node if node.op_type.startswith("sort_rows")]


def builds_messages(model):
    """Whether the user's own code still gathers rows."""
    scopes = [model.graph, *(f for f in model.functions if f.domain != "scatterfuncs")]
    return any(
        n.op_type == "Gather" and n.output[0].startswith("messages") for scope in scopes for n in scope.node
    )


@sf.script()
def segment_layer(x, edge_index):
    messages = op.Gather(x, edge_index[0])
    return sf.segment_reduce(messages, edge_index[1], op.Shape(x, end=1))


@sf.script()
def nd_layer(x, edge_index):
    messages = op.Gather(x, edge_index[0])
    return sf.scatter_nd(sf.zeros_like(x), op.Unsqueeze(edge_index[1], [1]), messages, reduction="add")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("layer", [segment_layer, nd_layer])
def test_layers_share_one_sort_and_build_no_messages(layer, target):
    @sf.script()
    def network(x: FLOAT["N", "F"], edge_index: INT64[2, "E"]) -> FLOAT["N", "F"]:
        return layer(layer(layer(x, edge_index), edge_index), edge_index)

    model = sf.to_model(network, target=target)
    if target == "onnxruntime":  # the others have no use for an order, and scatter the messages as they are
        assert len(sorts(model)) == 1
        assert not builds_messages(model)
    run = runner(model)
    assert_same(run(X, EDGE_INDEX), propagate(X, 3))
    assert_same(run(X[:, :2], EDGE_INDEX), propagate(X[:, :2], 3))
    assert_same(run(X, EDGE_INDEX[:, :0]), np.zeros_like(X))


def test_a_single_layer_keeps_the_users_function():
    @sf.script()
    def network(x: FLOAT["N", WIDTH], edge_index: INT64[2, "E"]) -> FLOAT["N", WIDTH]:
        return segment_layer(x, edge_index)

    model = sf.to_model(network)
    assert "segment_layer" in [function.name for function in model.functions]
    assert not builds_messages(model)
    assert_same(runner(model)(X, EDGE_INDEX), propagate(X, 1))
    few = EDGE_INDEX[:, :1]
    assert_same(runner(model)(X, few)[few[1]], X[few[0]])


def test_messages_with_another_use_are_kept():
    @sf.script()
    def both(x: FLOAT["N", WIDTH], source: INT64["E"], target: INT64["E"]):
        messages = op.Gather(x, source)
        return sf.segment_reduce(messages, target, NODES), messages

    total, messages = runner(sf.to_model(both))(X, *EDGE_INDEX)
    assert_same(total, propagate(X, 1))
    assert_same(messages, X[EDGE_INDEX[0]])


def test_the_sort_leaves_a_loop():
    @sf.script()
    def iterate(x: FLOAT["N", WIDTH], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", WIDTH]:
        for _ in range(3):
            x = sf.segment_reduce(op.Gather(x, source), target, NODES)
        return x

    model = sf.to_model(iterate)
    assert len(sorts(model)) == 1
    assert_same(runner(model)(X, *EDGE_INDEX), propagate(X, 3))


@pytest.mark.parametrize("target", TARGETS)
def test_a_constant_index_is_sorted_at_export(target):
    @sf.script()
    def fixed(x: FLOAT[NODES, WIDTH]) -> FLOAT[NODES, WIDTH]:
        return sf.segment_reduce(op.Gather(x, EDGE_INDEX[0]), EDGE_INDEX[1], NODES)

    model = sf.to_model(fixed, target=target)
    assert "TopK" not in str(model)
    assert_same(runner(model)(X), propagate(X, 1))


def test_different_indices_keep_their_own_sorts():
    @sf.script()
    def there_and_back(x: FLOAT["N", WIDTH], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", WIDTH]:
        return sf.segment_reduce(op.Gather(x, source), target, NODES) - sf.segment_reduce(
            op.Gather(x, target), source, NODES
        )

    back = np.zeros_like(X)
    np.add.at(back, EDGE_INDEX[0], X[EDGE_INDEX[1]])
    assert_same(there_and_back(X, *EDGE_INDEX), propagate(X, 1) - back)


@pytest.mark.parametrize("reduction", ["max", "mean", "std"])
def test_a_fused_gather_gives_the_same_values(reduction):
    @sf.script()
    def fused(x, source, target):
        return sf.segment_reduce(op.Gather(x, source), target, NODES, reduction=reduction)

    x = X.copy()
    x[3, 4] = np.nan
    source = (EDGE_INDEX[0] - NODES // 2).astype(np.int32)
    assert_same(
        fused(x, source, EDGE_INDEX[1]),
        sf.segment_reduce(x[source], EDGE_INDEX[1], NODES, reduction=reduction),
    )


def test_a_call_that_cannot_fit_is_refused_at_export():
    @sf.script()
    def misfit(x, index):
        return sf.segment_reduce(x, index, 3)

    with pytest.raises(
        ValueError, match=r"segment_reduce: index must have the length of values along axis 0, \[5\]"
    ):
        sf.to_model(misfit, FLOAT[5, 2], INT64[4])


@pytest.mark.parametrize("weights_shape", [(EDGES, 1, 1), (EDGES, 2, 1), (1,)])
@pytest.mark.parametrize("target", TARGETS)
def test_weighted_messages_are_fused_and_can_be_prepared_again(weights_shape, target):
    @sf.script()
    def weighted(x, source, target, weights):
        messages = weights * op.Gather(x, source)
        return sf.segment_reduce(messages, target, NODES), op.Shape(messages)

    x, weights = X.reshape(NODES, 2, -1), random_values(RNG, "float32", weights_shape)
    expected = np.zeros_like(x)
    np.add.at(expected, EDGE_INDEX[1], x[EDGE_INDEX[0]] * weights)
    model = sf.to_model(weighted, x, *EDGE_INDEX, weights)
    assert not {"Gather", "Mul"} & {node.op_type for node in model.graph.node}
    total, shape = runner(sf.prepare(model, target=target))(x, *EDGE_INDEX, weights)
    assert_same(total, expected)
    assert shape.tolist() == [EDGES, *x.shape[1:]]
