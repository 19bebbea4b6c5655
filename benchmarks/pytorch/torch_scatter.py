"""Every function of the real torch_scatter, exported with the table and dynamic shapes, and run on other sizes.

    python -m benchmarks pytorch torch_scatter [--target plain] [--only scatter_max]

The exit status is 1 unless every call gives torch_scatter's own result.
"""

import argparse
import collections
import logging
import sys
import warnings

import onnx_ir as ir
import torch
import torch_scatter
from torch.utils import _pytree as pytree

from benchmarks.timing import print_table
from scatterfuncs.runtime.session import Session
from scatterfuncs.torch import translation_table
from tests.torch_export.zoo import Wrapper

NAMES = [name for name in torch_scatter.__all__ if "_" in name.strip("_") and name != "torch_scatter"]
NAMES = [name for name in NAMES if "_add" not in name]  # the same as sum
SIZES = [(2, 9, 4), (3, 40, 17), (1, 1, 1), (2, 3000, 50)]
FORMS = {"size": "the size given", "none": "no size", "out": "`out`"}


def draw(name, batch, count, size):
    """For a vector index and then for one with a batch: values, an index or pointers, and a tensor for `out`."""
    tensors = []
    for lanes in ((), (batch,)):
        index = torch.randint(size, (*lanes, count))
        index[..., 0] = size - 1
        index = index.sort().values if name.endswith(("coo", "csr")) else index
        if name.endswith("csr"):
            index = torch.searchsorted(index, torch.arange(size + 1).repeat(*lanes, 1))
        many, few = torch.randn(*lanes, count, 40).round(decimals=1), torch.randn(*lanes, size, 40)
        tensors += [few, index, many] if name.startswith("gather") else [many, index, few]
    return tensors


def call(name, form, src, index, out):
    options = {"dim": index.dim() - 1} if name.startswith("scatter") else {}
    if form == "size":
        options["dim_size"] = out.shape[-2]
    if form == "out":
        options["out"] = out.abs()
    return getattr(torch_scatter, name)(src, index, **options), *([options["out"]] if form == "out" else [])


def oracle(name, form):
    """With `out`, the COO functions start their first segment from row 0 and give stale positions."""
    if form == "out" and name.startswith("segment") and name.endswith("coo"):
        return name.replace("segment", "scatter").removesuffix("_coo")
    return name


def forms(name):
    sized = not name.endswith("csr") and not name.startswith("gather")
    return [form for form in FORMS if {"size": sized, "out": "softmax" not in name}.get(form, True)]


def outcome(name, form, target):
    def both(called, tensors):
        return pytree.tree_leaves([call(called, form, *tensors[:3]), call(called, form, *tensors[3:])])

    examples = draw(name, *SIZES[0])
    dynamic = tuple(
        dict.fromkeys(range(x.dim() - x.is_floating_point()), torch.export.Dim.AUTO) for x in examples
    )
    try:
        model = torch.onnx.export(
            Wrapper(None, lambda _, *tensors: both(name, tensors)).eval(),
            tuple(examples),
            dynamic_shapes=(dynamic,),
            custom_translation_table=translation_table(target=target),
            verbose=False,
        ).model
    except torch.onnx.OnnxExporterError as error:
        print(f"{name}, {form}: {error.__cause__!r:.600}", file=sys.stderr)
        return "export fails"
    session = Session(ir.to_proto(model))
    for sizes in SIZES:
        tensors = draw(name, *sizes)
        feeds = {value.name: x.numpy() for value, x in zip(model.graph.inputs, tensors, strict=True)}
        try:
            results = [torch.from_numpy(result) for result in session.run(feeds)]
            torch.testing.assert_close(
                results, both(oracle(name, form), tensors), rtol=1e-3, atol=1e-4, equal_nan=True
            )
        except Exception as error:  # onnxruntime's errors have no base class of their own
            print(f"{name}, {form}, {sizes}: {error!r:.600}", file=sys.stderr)
            return "wrong" if isinstance(error, AssertionError) else "run fails"
    return "right"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--target", default="onnxruntime")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.manual_seed(0)
    found = {
        name: {form: outcome(name, form, arguments.target) for form in forms(name)} for name in arguments.only
    }
    rows = [[name, *(outcomes.get(form, "") for form in FORMS)] for name, outcomes in found.items()]
    print_table(["Function", *FORMS.values()], rows)
    counts = collections.Counter(word for outcomes in found.values() for word in outcomes.values())
    print(dict(counts))
    sys.exit(set(counts) != {"right"})


if __name__ == "__main__":
    main()
