"""The `scatterfuncs` command. Commands import the library only when they run, so that --help is instant."""

import click

from scatterfuncs.cli.catalogue import list_variants, show
from scatterfuncs.cli.command import Commands
from scatterfuncs.cli.compare import compare
from scatterfuncs.cli.export import export
from scatterfuncs.cli.profile import profile
from scatterfuncs.cli.promote import promote
from scatterfuncs.cli.repair import lint, rewrite
from scatterfuncs.cli.retype import retype

__all__ = ["main"]


@click.group(
    cls=Commands,
    commands=[list_variants, show, export, promote, lint, rewrite, retype, compare, profile],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="scatterfuncs")
def main() -> None:
    """Exact, fast scatter functions for ONNX: export them, and check and mend models.

    Exit codes: 0 fine, 1 a finding or a difference, 2 could not run.
    """
