"""A report as one HTML page."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from scatterfuncs.equivalence.model.formatting import value_text
from scatterfuncs.equivalence.report.drawings import error_plot, escaped, graph_drawing
from scatterfuncs.equivalence.report.findings import Difference, Findings

_STYLE = """
:root { color-scheme: light dark; --ink: light-dark(#1f2328, #e6edf3); --paper: light-dark(#fff, #0d1117);
  --soft: light-dark(#59636e, #9198a1); --line: light-dark(#d1d9e0, #3d444d); --fill: light-dark(#f6f8fa, #151b23);
  --bad: light-dark(#cf222e, #ff7b72); --good: light-dark(#1a7f37, #3fb950); --data: light-dark(#0969da, #58a6ff); }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 960px;
  margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 28px; color: var(--good); } h1.different { color: var(--bad); }
h1.unknown, small, figcaption { color: var(--soft); }
h2 { font-size: 17px; margin: 22px 0 6px; } p { margin: 4px 0; }
pre { background: var(--fill); padding: 8px 12px; white-space: pre-wrap; font-size: 13px; margin: 0; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; width: 100%; font-size: 13px; }
th, td { text-align: right; padding: 3px 8px; border-bottom: 1px solid var(--line); overflow-wrap: normal; }
th { color: var(--soft); font-weight: 500; vertical-align: bottom; } tr > :first-child { text-align: left; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 16px; }
figure { margin: 0; padding: 8px; border: 1px solid var(--line); border-radius: 6px; }
figcaption { font-size: 13px; } svg { width: 100%; display: block; font-size: 12px; fill: var(--ink); }
svg .soft { fill: var(--soft); font-size: 11px; } svg .grid { stroke: var(--line); }
svg .curve { fill: none; stroke: var(--data); } svg circle { fill: var(--data); } svg .jump { fill: var(--bad); }
svg .edge { fill: none; stroke: var(--soft); } svg rect { fill: var(--fill); stroke: var(--line); }
svg .marked rect { stroke: var(--bad); stroke-width: 2; }
"""


def page(report: Findings) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>Comparison: {report.verdict}</title><style>{_STYLE}</style></head><body>\n"
        + "\n".join(_sections(report))
        + "\n</body></html>\n"
    )


def _sections(report: Findings) -> Iterator[str]:
    yield f'<h1 class="{report.verdict}">{report.verdict}</h1><p>{escaped(report.reason)}</p>'
    for side, label in (("a", report.a), ("b", report.b)):
        if label:
            yield f"<p><small>{side}: {escaped(label)}</small></p>"
    yield from (f"<p><b>Note:</b> {escaped(note)}</p>" for note in report.notes)
    if report.errors:
        rows = {name: error._cells() for name, error in report.errors.items()}
        yield '<h2>Error of each output</h2><div class="scroll"><table>'
        yield _row("th", ["output", *next(iter(rows.values()))])
        yield from (_row("td", [name, *cells.values()]) for name, cells in rows.items())
        yield "</table></div>"
    if report.profile:
        yield "<h2>Relative error along the model</h2>"
        yield error_plot(report.profile, report.error_jump.a.value if report.error_jump else None)
    if ranked := report._ranking_lines():
        yield f"<h2>Layers by the relative error that they add</h2>{_block(ranked)}"
    located = report._locations()
    if first := report.first_difference:
        drawn = any((each.a, each.b) == (first.a, first.b) for each in located.values())
        located = (
            located
            if drawn and report.first_divergence is report.error_jump
            else located | {"First difference": first}
        )
    for title, difference in located.items():
        yield from _difference(title, difference)
    if report.counterexample:
        feeds = (f"{name} = {value_text(value)}" for name, value in report.counterexample.items())
        yield f"<h2>Counterexample</h2>{_block(feeds)}"
    if report.tried.compared or report.tried.failed or report.tried.vacuous:
        yield f"<h2>Tried</h2>{_block(report.tried._lines())}"


def _difference(title: str, difference: Difference) -> Iterator[str]:
    yield f'<h2>{title}</h2><p>{escaped(difference.how)}</p><div class="pair">'
    for side, place in (("a", difference.a), ("b", difference.b)):
        where = "".join(
            f", {word} {text}" for word, text in (("node", place.node), ("in", place.scope)) if text
        )
        drawing = graph_drawing(place.excerpt) if place.excerpt else ""
        yield f"<figure><figcaption>{side}{escaped(where)}</figcaption>{drawing}{_block([place.text])}</figure>"
    yield "</div>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escaped(cell)}</{tag}>" for cell in cells) + "</tr>"


def _block(lines: Iterable[str]) -> str:
    return "<pre>" + "\n".join(map(escaped, lines)) + "</pre>"
