"""Functions of installed packages, exported as they are, against themselves."""

import numpy as np
import pytest

from tests.scripting.generated import assert_like_numpy, define, exported, in_numpy, needs_numpy_2
from tests.support import runner

pytestmark = [needs_numpy_2, pytest.mark.filterwarnings("ignore")]

RNG = np.random.default_rng(0)
IMAGE, MATRIX = RNG.random((12, 10, 3), np.float32), RNG.normal(size=(6, 4)).astype(np.float32)
VECTOR = RNG.random(40, np.float32) + 0.1
LAST = "input_data_format='channels_last'"
CASES = [
    ("transformers.image_transforms", "rescale(x, 1 / 255)", (IMAGE * 255).astype(np.uint8)),
    ("transformers.image_transforms", f"normalize(x, [0.4, 0.5, 0.6], [0.2, 0.3, 0.2], {LAST})", IMAGE),
    ("transformers.image_transforms", f"center_crop(x, (6, 6), {LAST})", IMAGE),
    ("transformers.image_transforms", f"pad(x, ((1, 2), (3, 0)), mode=m.PaddingMode.REFLECT, {LAST})", IMAGE),
    ("transformers.image_transforms", "center_to_corners_format(x)", MATRIX),
    ("transformers.audio_utils", "hertz_to_mel(x * 4000, 'slaney')", VECTOR),
    ("transformers.audio_utils", "power_to_db(x, db_range=80.0)", VECTOR),
    ("sklearn.utils.extmath", "softmax(x)", MATRIX),
    ("sklearn.utils.extmath", "row_norms(x)", MATRIX),
    ("sklearn.preprocessing", "normalize(x)", MATRIX),
    ("sklearn.metrics.pairwise", "cosine_similarity(x)", MATRIX),
    ("skimage.color", "rgb2gray(x)", IMAGE),
    ("skimage.color", "rgb2hsv(x)", IMAGE),
    ("skimage.color", "rgb2lab(x)", IMAGE),
    ("skimage.exposure", "adjust_gamma(x, 2.0)", IMAGE),
    ("librosa", "amplitude_to_db(x, ref=np.max)", VECTOR),
    ("librosa", "mu_compress(x / 2)", VECTOR),
    ("librosa", "util.normalize(x)", MATRIX),
    # At symbolic sizes it has a variable that is None or an array, as the size decides.
    ("scipy.stats", "zscore(x.reshape(6, 4))", MATRIX),
    ("scipy.spatial.distance", "cosine(x, x[::-1])", VECTOR),
]


@pytest.mark.parametrize(("module", "call", "x"), CASES, ids=[call.partition("(")[0] for _, call, _ in CASES])
@pytest.mark.parametrize("fixed", [True, False])
def test_as_the_package_computes_it(module, call, x, fixed):
    function = define("x", [f"return m.{call}"], m=pytest.importorskip(module))
    expected, actual = in_numpy(function, x), runner(exported(function, x, fixed=fixed))(x)
    assert actual.dtype == expected[0].dtype
    # Some compute in float32 and return float64.
    assert_like_numpy(actual.astype(np.float32), [expected[0].astype(np.float32)], ulps=256)
