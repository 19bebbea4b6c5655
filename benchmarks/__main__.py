"""Run one benchmark, from the repository's root: python -m benchmarks SUBJECT NAME [ARGUMENT ...]"""

import ast
import runpy
import sys
from pathlib import Path


def benchmarks():
    """The first line of each runnable module's docstring, by its subject and name."""
    sources = {
        path: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*/*.py"))
    }
    return {
        (path.parent.name, path.stem): ast.get_docstring(ast.parse(source)).partition("\n")[0]
        for path, source in sources.items()
        if 'if __name__ == "__main__":' in source
    }


if __name__ == "__main__":
    known, chosen = benchmarks(), tuple(sys.argv[1:3])
    if chosen not in known:
        print(__doc__, *(f"  {' '.join(key):24}{summary}" for key, summary in known.items()), sep="\n")
        sys.exit(f"SUBJECT NAME must be one of these; got {' '.join(chosen)!r}" if chosen else 0)
    del sys.argv[1:3]
    runpy.run_module(".".join(["benchmarks", *chosen]), run_name="__main__", alter_sys=True)
