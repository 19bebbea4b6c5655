"""PyTorch's scatter operators, with torch's meaning. Nothing here imports torch."""

from scatterfuncs.functions.torch.counting import bincount
from scatterfuncs.functions.torch.elements import masked_scatter, scatter_reduce
from scatterfuncs.functions.torch.put import index_put
from scatterfuncs.functions.torch.slices import index_add, index_copy, index_fill, index_reduce
from scatterfuncs.functions.torch.views import diagonal_scatter, select_scatter, slice_scatter

__all__ = [
    "bincount",
    "diagonal_scatter",
    "index_add",
    "index_copy",
    "index_fill",
    "index_put",
    "index_reduce",
    "masked_scatter",
    "scatter_reduce",
    "select_scatter",
    "slice_scatter",
]
