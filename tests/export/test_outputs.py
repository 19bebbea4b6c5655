"""No Reshape or cast copies a variant's result into a model's output."""

import numpy as np
import onnx
import onnxruntime
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from tests.support import assert_same, runner

VALUES, INDEX = np.arange(12, dtype=np.float32).reshape(3, 4), np.array([1, 1, 0])


def last_operator(model, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "loaded.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    graph = onnx.load(options.optimized_model_filepath).graph
    return next(node.op_type for node in graph.node if graph.output[0].name in node.output)


def test_a_matrix_is_written_once_and_keeps_its_declared_shape(tmp_path):
    @sf.script()
    def totals(data, index, updates):
        return sf.scatter_nd(data, index, updates, reduction="add")

    model = sf.to_model(totals, FLOAT["N", 4], INT64["E", 1], FLOAT["E", 4])
    assert last_operator(model, tmp_path) == "ScatterElements"
    assert [d.dim_param or d.dim_value for d in model.graph.output[0].type.tensor_type.shape.dim] == ["N", 4]
    assert_same(runner(model)(VALUES, INDEX[:, None], VALUES)[:, 0], np.float32([8, 8, 8]))


def test_a_function_that_also_gets_other_ranks_keeps_its_reshape():
    @sf.script()
    def both(matrix, cube, index):
        return sf.segment_reduce(matrix, index, 2), sf.segment_reduce(cube, index, 2)

    cube = VALUES.reshape(3, 2, 2)
    flat, deep = runner(sf.to_model(both, VALUES, cube, INDEX))(VALUES, cube, INDEX)
    assert_same(flat, np.stack([VALUES[2], VALUES[0] + VALUES[1]]))
    assert_same(deep, flat.reshape(2, 2, 2))


def test_positions_of_single_elements_are_not_rows():
    data = np.zeros((2, 2))
    assert_same(sf.scatter_nd(data, np.array([[1]]), np.ones((1, 2))), [[0.0, 0.0], [1.0, 1.0]])
    assert_same(sf.scatter_nd(data, np.array([[[1, 0]]]), np.ones((1, 1))), [[0.0, 0.0], [1.0, 0.0]])
