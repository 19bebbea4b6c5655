"""Export a function of tensors with the table, and run the result."""

import torch

from scatterfuncs.torch import translation_table
from tests.support import runner
from tests.torch_export.cases import to_torch


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def export(function, *arrays, dynamic=None, target="onnxruntime", entries=None, **options):
    """The model. `dynamic` has for each array a dictionary from dimensions to their names."""
    program = torch.onnx.export(
        Module(function).eval(),
        tuple(map(to_torch, arrays)),
        dynamic_shapes=dynamic and (tuple(dynamic),),
        custom_translation_table=translation_table(target=target, entries=entries),
        verbose=False,
        **options,
    )
    return program.model_proto


def export_calls(calls, **options):
    """The results of several `(function, *arrays)`, from one export."""

    def together(*tensors):
        remaining = iter(tensors)
        return [function(*(next(remaining) for _ in arrays)) for function, *arrays in calls]

    arrays = [array for _, *some in calls for array in some]
    return runner(export(together, *arrays, **options))(*arrays)
