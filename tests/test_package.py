"""The public surface, which every later release must keep, and the order of the package's imports."""

import ast
import graphlib
import inspect
import subprocess
import sys
from pathlib import Path

import scatterfuncs as sf

PACKAGE = Path(sf.__file__).parent
LAYERS = [
    {"errors", "limits", "graph"},
    {"analysis", "runtime"},
    {"passes"},
    {"scripting"},
    {"functions"},
    {"numpy", "opsets", "lowering"},
    {"export", "equivalence"},
    {"repair", "exporting"},
    {"retyping", "torch", "kernels", "composing", "libraries"},
    {"public", "__init__", "cli", "__main__", "libraries"},
]

SURFACE = """
class BoundsError
class Counterexample
class Finding
class LiteralError
class Report
ScatterDims(update_window_dims, inserted_window_dims, scatter_dims_to_operand_dims, index_vector_dim,
    operand_batching_dims=(), indices_batching_dims=())
class ScriptError
class Variant
add_scalar(x, *, value)
argsort(values, *, axis=-1)
assert_equivalent(a, b, *, require='agrees', **options)
bincount(input, weights=None, *, minlength=0)
compare(a, b, *, inputs=None, backend=None, match='auto', ranges=None, sizes=None, rtol=None, atol=None,
    min_cosine=None, signed_zeros=False, seed=0, trials=None, timeout=None, progress=None)
diagonal_scatter(input, src, *, offset=0, dim1=0, dim2=1)
div_scalar(x, *, value)
dynamic_update_slice(operand, update, starts)
epsilon_like(x)
equal_scalar(x, *, value)
fill_where(condition, x, *, value)
fold_cast_like(x, *, opset=None)
from_model(model)
full_like(x, *, value)
highest_like(x)
identity_like(x, *, reduction)
implements(function)
index_add(input, index, source, *, dim, alpha=1, unique_indices=False, sorted_indices=False)
index_copy(input, index, source, *, dim, unique_indices=False, sorted_indices=False)
index_fill(input, index, *, dim, value)
index_put(input, indices, values, *, accumulate=False, unique_indices=False)
index_reduce(input, index, source, *, dim, reduction, include_self=True, unique_indices=False,
    sorted_indices=False)
insert_cast_like(x, *, opset=None)
kernels: Placement, library_path, report, session
lint(model, *, target='onnxruntime', ignore=(), assume_unique=())
lowest_like(x)
masked_scatter(input, mask, source)
mul_scalar(x, *, value)
ones_like(x)
passes: FoldCastLikePass, FoldCastLikeResult, InsertCastLikePass, InsertCastLikeResult, InsertedCast,
    fold_cast_like, insert_cast_like
prepare(model, *, target='onnxruntime', inline=False)
retype(model, to, *, keep_io_types=False, keep=(), inputs=None)
rewrite(model, *, target='onnxruntime', inline=None, ignore=(), assume_unique=())
save(function, path, *inputs, external_data=True, **options)
scatter_elements(data, indices, updates, *, axis=0, reduction='none', unique_indices=False,
    sorted_indices=False)
scatter_nd(data, indices, updates, *, reduction='none', unique_indices=False, sorted_indices=False)
scatter_reduce(input, index, src, *, dim, reduction, include_self=True, unique_indices=False,
    sorted_indices=False)
script(opset=None, default_opset=None, **kwargs)
searchsorted(sequence, values, *, side='left')
segment_argmax(values, index, size=None, *, axis=0, sorted_indices=False)
segment_argmin(values, index, size=None, *, axis=0, sorted_indices=False)
segment_csr(values, pointers, *, reduction='add', axis=0, empty='zero', correction=1)
segment_log_softmax(values, index, size=None, *, axis=0, sorted_indices=False)
segment_reduce(values, index, size=None, *, reduction='add', axis=0, empty='zero', correction=1,
    unique_indices=False, sorted_indices=False)
segment_softmax(values, index, size=None, *, axis=0, sorted_indices=False)
select_scatter(input, src, *, dim, index)
slice_scatter(input, src, *, dim=0, start=None, end=None, step=1)
tensor_scatter(past, update, write_indices=None, *, axis=-2, mode='linear')
to_model(function, *inputs, opset=None, target='onnxruntime', inline=False, output_names=None,
    check=True)
unique(values, *, return_index=False, return_inverse=False, return_counts=False, axis=None)
xla_scatter(operand, indices, updates, *, dims, reduction='none', mode='drop', unique_indices=False,
    sorted_indices=False)
zeros_like(x)
"""


def describe(name):
    value = getattr(sf, name)
    if inspect.ismodule(value):
        return f"{name}: {', '.join(value.__all__)}"
    if inspect.isclass(value) and value is not sf.ScatterDims:
        return f"class {name}"
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def test_the_public_surface():
    assert " ".join(describe(name) for name in sorted(sf.__all__)).split() == SURFACE.split()


def test_every_public_name_is_documented():
    assert [name for name in sf.__all__ if not inspect.getdoc(getattr(sf, name))] == []


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_run_one_way():
    level = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in imports_of(path):
            package, part, *_ = [*imported.split("."), "__init__"]
            if package == "scatterfuncs" and level.get(part, level["__init__"]) > level[own]:
                upward.append((path.name, imported))
            if imported.startswith("onnxscript._") and own != "scripting":
                upward.append((path.name, imported))
    assert upward == []


def test_no_import_cycle_joins_modules_or_packages():
    paths = {".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    modules, packages = {}, {}
    for name, path in paths.items():
        modules[name] = {each if each in paths else each.rpartition(".")[0] for each in imports_of(path)}
        own, *others = (".".join(each.split(".")[:2]) for each in (name, *modules[name]))
        packages.setdefault(own, set()).update(set(others) - {own})
    for imports in (modules, packages):
        assert set(graphlib.TopologicalSorter(imports).static_order()) >= imports.keys()


def test_the_tests_import_nothing_from_the_benchmarks():
    imported = {name for path in Path(__file__).parent.rglob("*.py") for name in imports_of(path)}
    assert [name for name in imported if name.startswith("benchmarks")] == []


def test_neither_torch_nor_jax_is_imported():
    code = "import sys, scatterfuncs as sf; sf.index_add; print(sorted({'torch', 'jax'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
