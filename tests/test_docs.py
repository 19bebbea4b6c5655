"""The manual's code and the examples, run as a user would run them."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from examples import pagerank

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGERANK = ROOT / "examples" / "pagerank.py"


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S))


def run_script(path, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
    return runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    code = code_of(page)
    for optional in re.findall(r"^\s*(?:import|from) (torch|jax|torch_geometric)\b", code, re.M):
        pytest.importorskip(optional)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    assert any(not name.startswith("__") for name in run_script(tmp_path / "page.py", monkeypatch))


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [
        (path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors_of(path)
    ] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("text", ["a b\nb c\nc a\nc d\n", "\ufeff# links\r\na,b\r\n\r\nb;c\r\nc\ta \r\nc d"])
def test_pagerank_reads_an_edge_list(text, tmp_path, monkeypatch, capsys):
    (tmp_path / "links").write_bytes(text.encode())
    run_script(PAGERANK, monkeypatch, tmp_path / "links")
    output = capsys.readouterr().out
    assert "4 nodes, 8 directed edges" in output
    assert "top nodes from c: a (0.2" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3\n", "line 2 must hold two node names"),
        ("", "at least one link"),
        ("from to\n1 2\n", "like a header"),
        ("source,target\nAnn,Bob\n", "give --header or --no-header"),
        ("New York,\n", "line 1 must hold two node names; got 1"),
        ("1,2\n#DIV/0!,3\n", "line 2 must start with a node name"),
        ("1 2 0.5\n", "line 1 must hold two node names; got 3"),
        ('a,"b\nc d"\n', "line 1 must quote whole names"),
    ],
)
def test_pagerank_names_what_is_wrong_with_a_file(text, message, tmp_path, monkeypatch, capsys):
    (tmp_path / "links").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        run_script(PAGERANK, monkeypatch, tmp_path / "links")
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "header", "links"),
    [
        ("New York, Los Angeles\n", None, [["New York", "Los Angeles"]]),
        ('"Smith, J"  "No #1" # a note\n', None, [["Smith, J", "No #1"]]),
        ("Smith, J\tLee, K\n", None, [["Smith, J", "Lee, K"]]),
        ("# by, whom\nSmith, J\tLee\n", None, [["Smith, J", "Lee"]]),
        ("a\tb,c\nc,d\n", None, [["a\tb", "c"], ["c", "d"]]),
        ("% links\na%20b C#\n", None, [["a%20b", "C#"]]),
        ("# links\n\nfrom node to node\na b\n", True, [["a", "b"]]),
        ("a b\nc d\n", False, [["a", "b"], ["c", "d"]]),
        ("1 2\n3 4\n", None, [["1", "2"], ["3", "4"]]),
    ],
)
def test_pagerank_keeps_names_whole(text, header, links, tmp_path):
    (tmp_path / "links").write_text(text)
    assert pagerank.read_links(tmp_path / "links", header).tolist() == links


def test_pagerank_asks_for_utf_8(tmp_path, monkeypatch, capsys):
    (tmp_path / "links").write_text("1 2\n", encoding="utf-16")
    with pytest.raises(SystemExit, match="2"):
        run_script(PAGERANK, monkeypatch, tmp_path / "links")
    assert "must be UTF-8 text" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["check_an_optimiser", "graph_attention", "nine_forms", "pagerank", "pillars"]
)
def test_examples_answer_help(name, monkeypatch, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_script(ROOT / "examples" / f"{name}.py", monkeypatch, "--help")
    assert capsys.readouterr().out.startswith("usage:")


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [
        ("half_transformer", "huggingface_hub", "hub"),
        ("gpt2_decoder", "huggingface_hub", "hub"),
        ("detector", "cv2", "libraries"),
        ("whisper_encoder", "torch", "peers,libraries"),
        ("torch_voxels", "torch", "peers"),
        ("xla_from_jax", "jax", "peers"),
    ],
)
def test_examples_name_the_extra_that_they_lack(name, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(SystemExit, match=re.escape(f'pip install ".[{extra}]"')):
        run_script(ROOT / "examples" / f"{name}.py", monkeypatch)


@pytest.mark.parametrize("links", ["1 2\n2 3\n", "Ann Bob\nBob Cy\n"])
def test_pagerank_does_not_take_the_header_under_a_title_for_a_link(links, tmp_path):
    (tmp_path / "links").write_text(f"Citations in 2020\nsource target\n{links}")
    with pytest.raises(ValueError, match=r"line 2, \['source', 'target'\], looks like a header"):
        pagerank.read_links(tmp_path / "links", True)
