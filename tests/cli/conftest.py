import re

import pytest
from click.testing import CliRunner

from scatterfuncs.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder, and require its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def refused(run):
    """Run a command that must stop with one line, beside those of its stages, and give that line."""

    def refused(*arguments):
        result = run(*arguments, code=2)
        assert result.stdout == ""
        (line,) = [line for line in result.stderr.splitlines() if not re.search(r" \.\.\. \d+ s$", line)]
        return line

    return refused
