"""Say in the user's terms why a script failed on arrays: the file, the line, its text, and what was wrong."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from scatterfuncs.errors import BoundsError
from scatterfuncs.graph import marks
from scatterfuncs.scripting.failures import Place

# onnxruntime quotes each Loop and If around the node that failed, and then that node.
_NODE = re.compile(r"Name:'(.*?)' Status Message: ", re.DOTALL)
_ITS_SOURCE = re.compile(r"\S+\.(?:cc|h):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? )?")


def explained(
    failure: ValueError, places: Mapping[str, Place], in_numpy: Callable[[], Any] | None
) -> ValueError:
    """`places` has the user's lines by `file.py:line`. `in_numpy` runs the function itself, for NumPy's words."""
    *_, name, reason = ["", *_NODE.split(str(failure))]
    line = marks.line_in(name, places)
    _, is_check, message = name.partition(f"{line}: ")
    lines, kind = [f"{line.rpartition(':')[0]}:{n}" for n in line.rpartition(":")[2].split(",")], ValueError
    if not (line and is_check):
        message = " ".join(_ITS_SOURCE.sub("", reason).split())
        try:
            with contextlib.redirect_stdout(None):
                in_numpy and in_numpy()
        except (AttributeError, TypeError):
            pass  # it has what only a script can run, such as `x.at[i]`
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines[:0] = [f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in reversed(frames)]
            message, kind = str(error), BoundsError if isinstance(error, IndexError) else ValueError
    if (place := next((places[each] for each in lines if each in places), None)) is None:
        return failure
    return kind(place[0].source.quote(place[1], re.sub(r"_\d+$", "", message) if is_check else message))
