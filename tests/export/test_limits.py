"""The limits at every entry point, and what a full disk, a signal or few file handles do."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from onnxscript import FLOAT, opset18 as op

import scatterfuncs as sf
from scatterfuncs.analysis.shapes import Shapes
from scatterfuncs.graph import protos
from tests.support import assert_same, runner

ENTRY_POINTS = [
    sf.lint,
    sf.rewrite,
    sf.prepare,
    sf.insert_cast_like,
    sf.fold_cast_like,
    lambda model: sf.retype(model, "float16"),
]
HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'


def doubling(count):
    bodies = ["y = Neg(x)", *(f"t = local.f{i}(x) y = local.f{i}(t)" for i in range(count))]
    functions = (
        f'<domain: "local", opset_import: ["": 18, "local": 1]> f{i} (x) => (y) {{ {body} }}'
        for i, body in enumerate(bodies)
    )
    main = f"g (float[2] x) => (float[2] y) {{ y = local.f{count}(x) }}"
    return onnx.parser.parse_model("\n".join([HEADER, main, *functions]))


def nested(depth):
    model = onnx.parser.parse_model(f"{HEADER} g (bool c, float[2] x) => (float[2] y0) {{}}")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        other = onnx.parser.parse_graph("e () => (float[2] z) { z = Neg(x) }")
        node.attribute.append(onnx.helper.make_attribute("else_branch", other))
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Abs", input=["x"], output=[f"y{depth}"])
    return model


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_a_model_past_a_limit_is_refused(entry):
    with pytest.raises(ValueError, match=r"more than 2,000,000 nodes once its functions are inlined.*Loop"):
        entry(doubling(30))
    with pytest.raises(ValueError, match=r"subgraphs must nest at most 31 deep.*Where"):
        entry(nested(200))


def test_a_function_is_analysed_once_however_often_it_is_called(monkeypatch):
    calls, empty = [], Shapes.empty
    monkeypatch.setattr(Shapes, "empty", lambda *arguments: calls.append(0) or empty(*arguments))
    assert sf.lint(doubling(12)) == []
    assert len(calls) == 13


def test_a_file_that_nests_too_deep_is_not_called_damaged(tmp_path):
    (tmp_path / "m.onnx").write_bytes(nested(200).SerializeToString())
    with pytest.raises(ValueError, match="subgraphs must nest at most 31 deep"):
        sf.lint(tmp_path / "m.onnx")
    assert sf.insert_cast_like(nested(31)).graph.node[0].op_type == "If"


W = np.arange(600, dtype=np.float32)


@sf.script()
def weighted(x: FLOAT[600]):
    return x * W


def test_save_takes_what_a_proto_cannot_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(protos, "MAX_PROTO_BYTES", 2000)
    with pytest.raises(ValueError, match=r"at most 2 GB.*scatterfuncs\.save"):
        sf.to_model(weighted)
    sf.save(weighted, tmp_path / "m.onnx", opset=21)
    assert (tmp_path / "m.onnx.data").read_bytes() == W.tobytes()
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert_same(runner(tmp_path / "m.onnx")({"x": W})[0], W * W)


def chain(folder, count):
    """A model that adds `count` weights of ones, all in m.onnx.data."""
    nodes = " ".join(f"x{i + 1} = Add(x{i}, w{i})" for i in range(count))
    model = onnx.parser.parse_model(f"{HEADER} g (float[600] x0) => (float[600] x{count}) {{ {nodes} }}")
    ones = np.ones(600, np.float32)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(ones, f"w{i}") for i in range(count))
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    return folder / "m.onnx"


def command(path, *arguments, setup=""):
    """`retype --in-place` in a process that first runs `setup`."""
    code = f"import os, resource\n{setup}\nfrom scatterfuncs.cli import main\nmain()"
    words = [sys.executable, "-B", "-c", code, "retype", path, "--in-place", "--to", "float16", *arguments]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("check", ["--check", "--no-check"])
def test_a_full_disk_is_blamed_and_nothing_is_lost(tmp_path, check):
    path, limit = chain(tmp_path, 20), 20 * 1200 - 100
    before = listing(tmp_path)
    result = command(path, check, setup=f"resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))")
    assert (result.returncode, listing(tmp_path)) == (2, before)
    assert "File too large" in result.stderr


def test_sigterm_during_the_check_leaves_nothing(tmp_path):
    path = chain(tmp_path, 2)
    before = listing(tmp_path)
    setup = "from scatterfuncs.runtime import validation\nvalidation.validate = lambda _: os.kill(os.getpid(), 15)"
    assert (command(path, setup=setup).returncode, listing(tmp_path)) == (-signal.SIGTERM, before)


@contextlib.contextmanager
def spare_file_handles(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_more_weights_than_file_handles(tmp_path):
    path = chain(tmp_path, 200)
    with spare_file_handles(50):
        result = sf.retype(path, "float16")
    assert_same(runner(result)({"x0": np.zeros(600, np.float16)})[0], np.full(600, 200, np.float16))


def test_ctrl_c_ends_an_endless_loop(request):
    @sf.script()
    def endless(x):
        while op.ReduceSum(x, keepdims=0) > 0:
            x = op.Abs(x)
        return x

    assert_same(endless(np.float32([-1])), np.float32([-1]))
    # A shell starts a job in the background with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless(np.float32([1]))
    assert_same(endless(np.float32([-2])), np.float32([-2]))


FORKING = """
import os, signal, sys
import numpy as np
import scatterfuncs as sf
from scatterfuncs.export import calling

assert sf.argsort(np.array([2, 1])).tolist() == [1, 0]
for evicts in (False, True):
    if not os.fork():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        if evicts:
            calling._session.cache_clear()
        print(sf.argsort(np.array([1, 2])))
        sys.exit(3 * evicts)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 3 * evicts
"""


def test_a_forked_child_ends_and_may_drop_its_parents_sessions():
    result = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "[0 1]\n" * 2)
