"""`Report`."""

from scatterfuncs.equivalence.report.findings import Findings
from scatterfuncs.equivalence.report.page import page


class Report(Findings):
    """The result of `compare`. It is true if the verdict is "agrees" or stronger."""

    def to_html(self) -> str:
        """One page that needs no network and holds no script."""
        return page(self)
