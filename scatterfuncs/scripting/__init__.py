"""The `script` decorator and the templates of the library. Only this package uses onnxscript's private parts."""

from scatterfuncs.scripting.decorator import script
from scatterfuncs.scripting.template import Tensor, template, template_of_sequences
from scatterfuncs.scripting.variant import Variant, variant

__all__ = ["Tensor", "Variant", "script", "template", "template_of_sequences", "variant"]
