"""A drop-in for torch's ONNX exporter. torch itself is imported only when the table is asked for."""

from scatterfuncs.torch.table import translation_table

__all__ = ["translation_table"]
