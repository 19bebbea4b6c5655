"""Whole programs export as they are typed, with symbolic sizes, and give NumPy's results."""

import copy

import numpy as np
import pytest

import scatterfuncs as sf
from tests.numpy.programs import examples
from tests.scripting.generated import assert_like_numpy, flattened, needs_numpy_2
from tests.support import runner, symbolic

pytestmark = needs_numpy_2

EXAMPLES = examples(np.random.default_rng(0))


def types(arguments):
    """Every size is symbolic, and Python numbers are inputs too."""
    arrays = [np.asarray(x) for x in arguments]
    return [x if np.isscalar(x) else kind for x, kind in zip(arguments, symbolic(*arrays), strict=True)]


@pytest.mark.parametrize("program", EXAMPLES, ids=lambda program: program.__name__)
@pytest.mark.parametrize("target", ["onnxruntime", "portable"])
def test_as_typed(program, target):
    arguments = EXAMPLES[program]
    model = sf.to_model(sf.script()(program), *types(arguments), target=target)
    assert_like_numpy(runner(model)(*arguments), flattened(program(*copy.deepcopy(arguments))), ulps=256)
