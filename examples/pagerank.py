"""Personalised PageRank for 64 start nodes at once, composed from library functions.

    python examples/pagerank.py [EDGE_LIST]

EDGE_LIST is UTF-8 text with two node names a line, apart by a tab, a semicolon, a comma or else spaces. A name
may be in double quotes. `#` and `%` start a comment, at the start of a line or after a space. Each link is
followed both ways. With no argument, the graph is a seeded random one.
"""

import argparse
import csv
import re
import time
from pathlib import Path

import numpy as np
import onnxruntime
from onnxscript import FLOAT, INT64, opset18 as op

import scatterfuncs as sf

STARTS, STEPS, DAMPING = 64, 20, 0.85


@sf.script()
def pagerank(restart: FLOAT["N", "K"], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", "K"]:
    degree = sf.segment_reduce(op.Expand(1.0, op.Shape(source)), source, len(restart))
    share = DAMPING / op.Max(degree, 1)[:, None]
    rank = restart
    for _ in range(STEPS):
        rank = ((1 - DAMPING) * restart).at[target].add((rank * share)[source])
    return rank


@sf.script()
def plain_pagerank(restart: FLOAT["N", "K"], source: INT64["E"], target: INT64["E"]) -> FLOAT["N", "K"]:
    """The same with the operators that exporters write: Expand and ScatterElements."""
    ones = op.Expand(1.0, op.Shape(source))
    degree = op.ScatterElements(op.Expand(0.0, op.Shape(restart, end=1)), source, ones, reduction="add")
    share = DAMPING / op.Unsqueeze(op.Max(degree, 1), [1])
    rank = restart
    for _ in range(STEPS):
        messages = op.Gather(rank * share, source)
        index = op.Expand(op.Unsqueeze(target, [1]), op.Shape(messages))
        rank = op.ScatterElements((1 - DAMPING) * restart, index, messages, reduction="add")
    return rank


def numpy_pagerank(restart, source, target):
    restart = restart.astype(np.float64)
    share = DAMPING / np.maximum(np.bincount(source, minlength=len(restart)), 1)[:, None]
    rank = restart
    for _ in range(STEPS):
        received = [np.bincount(target, column[source], len(restart)) for column in (rank * share).T]
        rank = np.stack(received, axis=1) + (1 - DAMPING) * restart
    return rank


def split_names(line, separators):
    line = re.sub(r'("[^"]*")|(?:^|\s)[#%].*', r"\1", line).strip()
    unquoted = re.sub('"[^"]*"', "", line)
    separator = next((mark for mark in separators if mark in unquoted), " ")
    (fields,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
    return [field.strip() for field in fields if field.strip()]


def looks_like_a_header(first, rest):
    """Words above numbers, or above lines that never use them."""
    names = {name for link in rest for name in link}
    if not names or all(map(str.isdigit, first)):
        return False
    return all(map(str.isdigit, names)) or names.isdisjoint(first)


def read_links(path, header):
    rows, lines = [], path.read_text(encoding="utf-8-sig").splitlines()
    # The one that most lines use comes first, so that another inside a name does not split it.
    bare = [re.sub(r'"[^"]*"|(?:^|\s)[#%].*', "", line) for line in lines]
    separators = sorted("\t;,", key=lambda mark: -sum(mark in line for line in bare))
    for number, line in enumerate(lines, 1):
        if re.match(r"#(N/A|[A-Z/0]+[!?])[\t;,]", line):  # which would pass for a comment
            raise ValueError(
                f"line {number} must start with a node name; got a spreadsheet's error in {line!r}"
            )
        try:
            names = split_names(line, separators)
        except csv.Error as error:
            raise ValueError(f"line {number} must quote whole names; got {line!r} ({error})") from None
        rows += [(number, line, names)] if names else []
    rows = rows[1:] if header else rows
    for number, line, names in rows:
        if len(names) != 2:
            raise ValueError(f"line {number} must hold two node names; got {len(names)} in {line!r}")
    links = [names for _, _, names in rows]
    if not links:
        raise ValueError("the file must hold at least one link; got none")
    if header is None and looks_like_a_header(links[0], links[1:]):
        raise ValueError(f"the first link, {links[0]}, looks like a header; give --header or --no-header")
    if header and looks_like_a_header(links[0], links[1:]):
        raise ValueError(
            f"line {rows[0][0]}, {links[0]}, looks like a header too; put # before every line that is no link, "
            "and give --no-header"
        )
    return np.array(links)


def random_links(nodes=5_000, links=25_000):
    rng = np.random.default_rng(0)
    popular = (nodes * rng.random(links) ** 3).astype(int)
    return np.stack([rng.integers(0, nodes, links), popular], axis=1).astype(str)


def timed(model, feeds, library=None):
    options = onnxruntime.SessionOptions()
    if library:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        (result,) = session.run(None, feeds)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("edge_list", metavar="EDGE_LIST", nargs="?", type=Path, help="the file of links")
    parser.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first line names the columns"
    )
    arguments = parser.parse_args()
    path = arguments.edge_list
    try:
        links = read_links(path, arguments.header) if path else random_links()
    except OSError as error:
        parser.exit(2, f"{path}: {error.strerror}\n")
    except UnicodeDecodeError as error:
        parser.exit(2, f"{path}: the file must be UTF-8 text; got byte {error.object[error.start]:#x}\n")
    except ValueError as error:
        parser.exit(2, f"{path}: {error}\n")

    names, ends = np.unique(links, return_inverse=True)
    ends = ends.reshape(links.shape)  # NumPy 1 flattens them
    source, target = np.concatenate([ends, ends[:, ::-1]]).T.copy()
    starts = np.argsort(-np.bincount(source), kind="stable")[:STARTS]
    restart = np.zeros((len(names), len(starts)), np.float32)
    restart[starts, np.arange(len(starts))] = 1
    feeds = {"restart": restart, "source": source, "target": target}
    print(f"{len(names):,} nodes, {len(source):,} directed edges, {len(starts)} start nodes, {STEPS} steps")

    model = sf.to_model(pagerank)
    _, plain_seconds = timed(sf.to_model(plain_pagerank), feeds)
    runs = {"scatterfuncs": timed(model, feeds)}
    try:
        runs["the same file with the kernels"] = timed(model, feeds, sf.kernels.library_path())
    except FileNotFoundError as missing:
        print(missing)
    rank, expected = runs["scatterfuncs"][0], numpy_pagerank(**feeds)
    error = max(np.abs(result - expected).max() for result, _ in runs.values())

    for column, start in enumerate(starts[:3]):
        best = [node for node in np.argsort(-rank[:, column], kind="stable") if node != start][:5]
        print(
            f"top nodes from {names[start]}:", ", ".join(f"{names[n]} ({rank[n, column]:.4f})" for n in best)
        )
    print(f"largest error against NumPy in float64: {error:.1e}")
    print(f"plain operators: {plain_seconds * 1e3:.1f} ms")
    for name, (_, seconds) in runs.items():
        print(f"{name}: {seconds * 1e3:.1f} ms, {plain_seconds / seconds:.1f} times as fast")
    if not error < 1e-5:
        parser.exit(1, "the exported graph disagrees with NumPy\n")


if __name__ == "__main__":
    main()
