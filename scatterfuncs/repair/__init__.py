"""List and mend the wrong, unrunnable and slow scatters in a model that came from elsewhere."""

from scatterfuncs.repair.api import lint, rewrite
from scatterfuncs.repair.findings import Finding
from scatterfuncs.repair.mending import Repair, examine, repair

__all__ = ["Finding", "Repair", "examine", "lint", "repair", "rewrite"]
