"""What the torch table inlines is recovered after torch's optimizer has been over it."""

import pytest

import scatterfuncs as sf
from tests.support import assert_close

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")


class Layer(torch.nn.Module):
    def forward(self, x, edges, weights):
        source, target = edges
        sums = torch.zeros_like(x).index_add(0, target, x[source] * weights)
        return sums.scatter_reduce(0, target[:, None].expand(-1, 64), sums[source], "amax")


@pytest.mark.parametrize(
    ("target", "dynamic"),
    [("onnxruntime", False), ("onnxruntime", True), ("plain", True), ("native", False), ("portable", False)],
)
def test_the_table_leaves_only_kernels(library, target, dynamic):
    torch.manual_seed(0)
    tensors = torch.randn(300, 64), torch.randint(300, (2, 9000)), torch.randn(9000, 1)
    shapes = [{0: "N"}, {1: "E"}, {0: "E"}] if dynamic else None
    table = sf.torch.translation_table(target=target)
    model = torch.onnx.export(
        Layer().eval(), tensors, dynamic_shapes=shapes, custom_translation_table=table
    ).model_proto
    details = [placement.detail for placement in sf.kernels.report(model)]
    assert details == ["add, float, with its Gather and Mul", "max, float, with its Gather"]
    prepared = sf.prepare(model, target="kernels")
    assert not {"If", "Loop", "TopK", "Where"} & {node.op_type for node in prepared.graph.node}
    feeds = {value.name: tensor.numpy() for value, tensor in zip(model.graph.input, tensors, strict=True)}
    assert_close(sf.kernels.session(model).run(None, feeds)[0], Layer()(*tensors).numpy(), atol=1e-4)


class Plain(torch.nn.Module):
    def forward(self, x, source, target):
        return x.index_add(0, target, x[source])


def test_torchs_own_export_becomes_one_kernel_that_reads_the_inputs(library):
    tensors = torch.randn(300, 64), torch.randint(300, (9000,)), torch.randint(300, (9000,))
    model = sf.prepare(torch.onnx.export(Plain().eval(), tensors).model_proto, target="kernels")
    assert [list(node.input) for node in model.graph.node] == [["x", "target", "x", "source"]]
    feeds = {value.name: tensor.numpy() for value, tensor in zip(model.graph.input, tensors, strict=True)}
    assert_close(sf.kernels.session(model).run(None, feeds)[0], Plain()(*tensors).numpy(), atol=1e-4)


def test_the_table_says_how_to_reach_the_target_kernels():
    with pytest.raises(ValueError, match=r"prepare\(model, target='kernels'\)"):
        sf.torch.translation_table(target="kernels")
