"""The scatter cases that the onnx package generates for back ends."""

import onnx

import scatterfuncs as sf
from tests.support import OLD_RELEASES, assert_close, runner

VARIANTS = {
    "Scatter": sf.scatter_elements,
    "ScatterElements": sf.scatter_elements,
    "ScatterND": sf.scatter_nd,
    "TensorScatter": sf.tensor_scatter,
}


def test_every_scatter_case(node_cases):
    cases = [
        case
        for case in node_cases
        if [node.op_type for node in case.model.graph.node] in [[t] for t in VARIANTS]
    ]
    assert len(cases) >= (16 if OLD_RELEASES else 24)
    for case in cases:
        node = case.model.graph.node[0]
        options = {a.name: a.s.decode() if a.type == a.STRING else a.i for a in node.attribute}
        for inputs, (expected,) in case.data_sets:
            model = sf.to_model(VARIANTS[node.op_type].function(**options), *inputs)
            onnx.checker.check_model(model, full_check=True)
            for reference in (False, True):
                result = runner(model, reference=reference)(*inputs)
                assert_close(result, expected, rtol=1e-6, err_msg=case.name)
