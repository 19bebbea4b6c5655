"""Every function of the library by name, for finding the definition behind a function in a stored model."""

from __future__ import annotations

import importlib
import pkgutil

from scatterfuncs import functions
from scatterfuncs.scripting.template import Template

TEMPLATES: dict[str, Template] = {
    value.name: value
    for module in pkgutil.walk_packages(functions.__path__, f"{functions.__name__}.")
    if module.name != __name__
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(value, Template)
}
