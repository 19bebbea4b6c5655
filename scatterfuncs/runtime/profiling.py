"""The time of a run by source line, from onnxruntime's profile."""

from __future__ import annotations

import collections
import functools
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime

from scatterfuncs.graph import marks
from scatterfuncs.graph.call_graph import all_nodes
from scatterfuncs.graph.files import as_binary, load_model
from scatterfuncs.runtime.session import load

_SUFFIX = "_kernel_time"


def times_by_place(path: Path, feeds: Mapping[str, Any], runs: int) -> list[dict[str, Any]]:
    """For each line, or else each node, its mean time in `runs` runs after the first. The slowest come first."""
    lines = {marks.line_of(node.name) for node in all_nodes(load_model(path, read_only=True))}
    place_of = functools.cache(lambda name: marks.line_in(name, lines) or name)
    with tempfile.TemporaryDirectory() as folder, as_binary(path) as binary:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.log_severity_level = True, 4
        options.profile_file_prefix = str(Path(folder, "profile"))
        try:
            session = load(str(binary), options)
            for _ in range(runs + 1):
                session.run(None, feeds)
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise ValueError(f"{path} must run on the inputs; got: {error}") from error
        events = json.loads(Path(session.end_profiling()).read_text(encoding="utf-8", errors="replace"))
    spans = [event for event in events if event["name"] == "model_run"]
    if len(spans) < 2:
        raise ValueError(
            "a run must have under 500,000 steps, since onnxruntime's profile is then full; give smaller inputs"
        )
    nodes = [
        e
        for e in events
        if e["name"].endswith(_SUFFIX) and spans[1]["ts"] <= e["ts"] <= spans[-1]["ts"] + spans[-1]["dur"]
    ]
    times = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    around: list[tuple[int, str, str]] = []
    for event in sorted(nodes, key=lambda event: (event["ts"], -event["dur"])):
        name, operator = event["name"].removesuffix(_SUFFIX), event["args"]["op_name"]
        around = [each for each in around if each[0] > event["ts"]]
        # The time of a Loop or an If includes that of the nodes inside it.
        for _, outer_place, outer_operator in around[-1:]:
            times[outer_place][outer_operator] -= event["dur"]
        times[place := place_of(name)][operator] += event["dur"]
        if operator in ("If", "Loop", "Scan"):
            around.append((event["ts"] + event["dur"], place, operator))
    scale = 1000 * (len(spans) - 1)
    return [
        {
            "place": place,
            "milliseconds": own.total() / scale,
            "operators": [name for name, _ in own.most_common()],
        }
        for place, own in sorted(times.items(), key=lambda item: -item[1].total())
    ]
