"""Inputs that commonly break classifiers, on the classical ones and the other criteria."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from ksda import (
    APAC,
    HLDA,
    KDA,
    KNDA,
    KSDA,
    LPP,
    NDA,
    RDA,
    SDA,
    GaussianMixtureClassifier,
    SmoothNearestNeighbor,
)
from tests.samples import CLASSICAL, blobs, halves

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.usefixtures("short_searches"),
]

OTHERS = [
    KSDA(criterion="fisher"),
    KDA(criterion="bregman"),
    KSDA(criterion="cv"),
    KNDA(criterion="cv"),
]


@pytest.fixture(params=[*CLASSICAL, *OTHERS, LPP()], ids=repr)
def model(request):
    model = clone(request.param)
    return model if hasattr(model, "predict") else make_pipeline(model, KNeighborsClassifier(1))


@pytest.fixture
def iris():
    return halves(*load_iris(return_X_y=True))


def test_offsets_units_types_and_constant_columns_change_no_prediction(model, iris):
    X, X_test, y, _ = iris
    expected = model.fit(X, y).predict(X_test)
    for change in (
        lambda X: X + 1e8,
        lambda X: X * 1e-20,
        lambda X: X * 1e20,
        np.float32,
        lambda X: np.uint8((X * 30).round()),
        lambda X: np.insert(X, 1, 0.1, axis=1),
    ):
        np.testing.assert_array_equal(model.fit(change(X), y).predict(change(X_test)), expected)


@pytest.fixture(scope="module")
def clean_scores():
    """Each model's accuracy on the unspoilt rows, so that it is fitted to them only once."""
    return {}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("kind", ["tripled", "mostly one row", "wild row", "repeated column"])
def test_repeats_and_wild_rows_cost_little(model, kind, clean_scores):
    X, X_test, y, y_test = halves(*blobs(300, gap=3))
    if repr(model) not in clean_scores:
        clean_scores[repr(model)] = model.fit(X, y).score(X_test, y_test)
    clean, rows = clean_scores[repr(model)], np.arange(len(X))
    if kind == "tripled":
        rows = np.tile(rows, 3)
    elif kind == "mostly one row":
        rows = np.append(rows, np.zeros(4 * len(X), dtype=int))
    elif kind == "wild row":
        X[3, :3] = 99999
    else:
        X, X_test = (np.hstack([part, part[:, :1]]) for part in (X, X_test))
    assert model.fit(X[rows], y[rows]).score(X_test, y_test) > clean - 0.045


def test_a_wild_row_is_left_out_with_a_warning():
    X, y = blobs()
    X[3, 0] = 99999
    with pytest.warns(UserWarning, match="Left out 1 of 90 rows, starting with row 3"):
        assert SDA().fit(X, y).subclass_labels_[3] == -1


def test_one_row_gets_what_it_gets_in_a_batch_and_x_is_not_kept(model):
    X, y = blobs(gap=1)
    frozen = X.copy()
    frozen.flags.writeable = False
    expected = clone(model).fit(frozen, y).predict(frozen)
    model.fit(X, y)
    X[:] = 0
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in frozen], expected)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [1]], [0, 1, 1]),
        ([[0], [1], [2]], [0, 1, 2]),
        (
            [[9, 9], *[[-5, 5]] * 5, *([t, 2 * t] for t in np.linspace(0, 1, 12))],
            [0] + [1] * 5 + [2] * 12,
        ),
    ],
    ids=["no spread", "a row a class", "degenerate classes"],
)
def test_degenerate_classes_are_classified(model, X, y):
    np.testing.assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize("estimator", CLASSICAL[:-1], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_column_equal_to_the_label_is_found(estimator, n_classes):
    y = np.arange(200) % n_classes
    X = np.column_stack([y, np.random.default_rng(0).normal(size=(200, 10))])
    assert clone(estimator).fit(X[:100], y[:100]).score(X[100:], y[100:]) == 1


@pytest.mark.parametrize(
    "labels", [[1, 1, 3, 3, 3], list("aabbb"), [True, True, False, False, False]]
)
@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("estimator", CLASSICAL, ids=repr)
def test_the_same_labels_come_back(estimator, labels, container):
    X = [[0.0], [0.1], [2.0], [2.1], [2.2]]
    predicted = clone(estimator).fit(X, container(labels)).predict(X).tolist()
    assert (predicted, type(predicted[0])) == (labels, type(labels[0]))


def test_far_more_features_than_rows(model):
    X, y = blobs(20, n_classes=2, n_features=40_000, gap=0.3)
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("estimator", CLASSICAL, ids=repr)
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2]], [0, 0], "one class"),
        ([[1], [1]], [0, 1], "All rows"),
        ([[1], [np.inf]], [0, 1], "infinity at row 1"),
        ([[1], [2]], [0.5, 1.7], "continuous"),
    ],
)
def test_errors_name_the_cause_and_keep_the_earlier_model(estimator, X, y, message):
    good = blobs(gap=5)
    model = clone(estimator).fit(*good)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert model.score(*good) > 0.95


@pytest.mark.parametrize(
    "estimator",
    [
        SDA(n_subclasses=0),
        NDA(n_neighbors=0),
        KNDA(n_neighbors=2.5),
        HLDA(shrinkage=2),
        APAC(classifier="auto"),
        LPP(sigma=-1),
        RDA(pooling="all"),
        GaussianMixtureClassifier(0),
        SmoothNearestNeighbor(smoothing=0),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(estimator):
    with pytest.raises(ValueError, match=repr(estimator).split("(")[1].split("=")[0]):
        estimator.fit(*blobs())


@pytest.mark.parametrize("estimator", [APAC(7), LPP(7), KNDA(7, kernel="linear")], ids=repr)
def test_too_many_components_names_the_number_available(estimator):
    with pytest.warns(UserWarning, match=r"only [24] discriminant axes"):
        estimator.fit(*blobs())


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("estimator", [*CLASSICAL, *OTHERS, KNDA(), LPP()], ids=repr)
@settings(max_examples=25)
@given(
    X=arrays(
        float, (12, 3), elements=st.sampled_from([0, 1, -1, 0.1, 3e7]) | st.floats(-9, 9, width=16)
    ),
    y=arrays(int, 12, elements=st.integers(0, 3)),
)
def test_any_input_gives_finite_coherent_answers(estimator, X, y):
    X[0], y[:2] = X[1] + 1, [0, 1]
    model, X_new = clone(estimator).fit(X, y), np.vstack([X, X * 1e6])
    for method in ("transform", "decision_function", "predict_proba"):
        if hasattr(model, method):
            assert np.isfinite(getattr(model, method)(X_new)).all()
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X_new)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        np.testing.assert_array_equal(
            model.predict(X_new), model.classes_[probabilities.argmax(axis=1)]
        )
