"""From Python source to ONNX functions, and the templates of the library."""

from scatterfuncs.scripting.template import Tensor, template, template_of_sequences
from scatterfuncs.scripting.variant import Variant, variant

__all__ = ["Tensor", "Variant", "template", "template_of_sequences", "variant"]
