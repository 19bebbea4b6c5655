"""Fitted estimators run as the NumPy that they are, checks of input included. They need no stand-ins of their own."""

import numpy as np
import pytest
from onnxscript import FLOAT

import scatterfuncs as sf
from tests.libraries.cases import check_cases
from tests.scripting.generated import check, needs_numpy_2
from tests.support import runner

pytestmark = needs_numpy_2
decomposition, linear, pipeline, preprocessing, projection = (
    pytest.importorskip(f"sklearn.{name}")
    for name in ("decomposition", "linear_model", "pipeline", "preprocessing", "random_projection")
)

X, LABELS = np.random.default_rng(0).normal(size=(30, 4)).astype("f4"), np.arange(30) % 3


def test_scalers_projections_and_linear_models():
    transformers = [
        *(
            preprocessing.StandardScaler(),
            preprocessing.MinMaxScaler(clip=True),
            preprocessing.RobustScaler(),
        ),
        *(decomposition.PCA(2, whiten=True), projection.SparseRandomProjection(2, random_state=0)),
    ]
    chain = pipeline.make_pipeline(
        preprocessing.MaxAbsScaler(), decomposition.TruncatedSVD(3), linear.LogisticRegression()
    )
    methods = [each.fit(X).transform for each in transformers]
    methods += [linear.Ridge().fit(X, LABELS).predict, chain.fit(X, LABELS).predict, chain.predict_proba]
    methods += [linear.LogisticRegression().fit(X, LABELS > 0).predict_proba]
    cases = [f"methods[{i}](x)" for i in range(len(methods))]
    check_cases(cases, {"x": X * 2}, {"x": X[:1]}, names={"methods": methods}, types=[FLOAT["N", 4]])


def test_a_method_is_a_script_and_keeps_its_checks():
    model = linear.LogisticRegression().fit(X, LABELS)
    run = runner(sf.to_model(sf.script()(model.predict), FLOAT["N", "M"]))
    np.testing.assert_array_equal(run(X), model.predict(X), strict=True)
    for bad in (X * np.nan, X[:0], X[:, :3]):
        with pytest.raises(ValueError):
            model.predict(bad)
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(bad)


def test_an_estimator_under_a_condition():
    scaler = preprocessing.StandardScaler().fit(X)
    check(lambda x: scaler.transform(x) if len(x) else x, [X], [X[:0]])
