"""Inputs that commonly break kernel classifiers, on the kernel estimators."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import roc_auc_score

from ksda import KDA, KNDA, KSDA
from tests.samples import blobs, halves, subjects, xor

DEFAULTS = [KSDA(), KDA()]


@pytest.fixture(params=[*DEFAULTS, KSDA(criterion="homoscedastic"), KNDA()], ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture(params=DEFAULTS, ids=repr)
def default(request):
    return clone(request.param)


@pytest.fixture(params=["iris", "overlapping"])
def data(request):
    return halves(*(load_iris(return_X_y=True) if request.param == "iris" else blobs(500, gap=0.9)))


@pytest.fixture(scope="module")
def fitted_models():
    return {}


@pytest.fixture
def unspoilt(model, data, fitted_models):
    """The model on the data as it is. Tests share it, and must only ask it questions."""
    X, _, y, _ = data
    key = repr(model), X.tobytes()
    if key not in fitted_models:
        fitted_models[key] = clone(model).fit(X, y)
    return fitted_models[key]


@pytest.mark.parametrize(
    "change",
    [lambda X: X + 1e8, lambda X: X * 1e-20, lambda X: X * 1e20, np.float32],
    ids=["shifted", "tiny", "huge", "float32"],
)
def test_offsets_units_and_precision_change_no_prediction(model, data, unspoilt, change):
    X, X_test, y, _ = data
    expected = unspoilt.predict(X_test)
    np.testing.assert_array_equal(model.fit(change(X), y).predict(change(X_test)), expected)


def test_bytes_do_not_wrap(model):
    X, y = load_digits(n_class=4, return_X_y=True)
    X, y = X[:200] * 15, y[:200]
    expected = model.fit(X, y).predict_proba(X)
    pixels = X.astype(np.uint8)
    np.testing.assert_allclose(model.fit(pixels, y).predict_proba(pixels), expected)


def test_a_constant_column_changes_nothing(model, data, unspoilt):
    X, X_test, y, _ = data
    expected = unspoilt.predict_proba(X_test)
    X, X_test = (np.insert(rows, 1, 0.1, axis=1) for rows in (X, X_test))
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X_test), expected, atol=1e-6)
    assert model.feature_importances_[1] == 0


def test_a_repeated_column_is_harmless(model):
    X, y = blobs(gap=5)
    X = np.hstack([X, X[:, :1]])
    assert np.isfinite(model.fit_transform(X, y)).all()
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("kind", ["tripled", "mostly one row", "wild row"])
def test_repeated_and_wild_rows_cost_little(model, data, unspoilt, kind):
    X, X_test, y, y_test = data
    clean = unspoilt.score(X_test, y_test)
    rows = np.arange(len(X))
    if kind == "tripled":
        rows = np.tile(rows, 3)
    elif kind == "mostly one row":
        rows = np.append(rows, np.zeros(4 * len(X), dtype=int))
    else:
        X[3, :3] = 99999
    assert model.fit(X[rows], y[rows]).score(X_test, y_test) > clean - 0.045
    assert model.sigma_ > 0


def test_row_order_changes_no_score(default):
    X, y = load_wine(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    first, second = default.fit(X, y), clone(default).fit(X[order], y[order])
    np.testing.assert_array_equal(first.transform(X), second.transform(X))
    np.testing.assert_array_equal(first.held_out_embedding_[order], second.held_out_embedding_)


@pytest.mark.parametrize("method", ["transform", "predict_proba", "novelty_score"])
def test_one_row_gets_what_it_gets_in_a_batch(model, method):
    X, y = blobs()
    answer = getattr(model.fit(X, y), method)
    many = np.tile(X, (15, 1))
    single = np.concatenate([answer(row[None]) for row in X])
    np.testing.assert_allclose(answer(many)[-90:], single, atol=1e-8)
    np.testing.assert_array_equal(model.transform(X), clone(model).fit_transform(X, y))


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [1]], [0, 1, 1]),
        ([[0], [1], [2]], [0, 1, 2]),
        ([[0], [1]], [0, 1]),
        ([[0]] * 30 + [[1]] * 10, [0] * 30 + [1] * 10),
        ([[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10),
        (np.tile(np.eye(12), (6, 1)), np.tile(np.arange(12) % 3 == 0, 6)),
    ],
    ids=["three rows", "a row a class", "two rows", "two points", "binary xor", "one-hot"],
)
def test_classes_without_spread_are_classified(model, X, y):
    np.testing.assert_array_equal(model.fit(X, y).predict(X), y)


def test_a_column_equal_to_the_label_is_found(default):
    y = np.arange(200) % 2
    X = np.column_stack([y, np.random.default_rng(0).normal(size=(200, 20))])
    assert default.fit(X[:100], y[:100]).score(X[100:], y[100:]) == 1


@pytest.mark.parametrize("criterion", ["auto", "homoscedastic"])
def test_degenerate_classes_fit_with_capped_subclasses(criterion):
    line = np.linspace(0, 1, 12)[:, None] * [1, 2]
    X, y = np.vstack([[[9, 9]], [[-5, 5]] * 5, line]), ["one"] + ["same"] * 5 + ["line"] * 12
    with pytest.warns(UserWarning, match="class one has 1, class same has 1"):
        model = KSDA(criterion=criterion, n_subclasses=3).fit(X, y)
    assert model.n_subclasses_.tolist() == [3, 1, 1]
    assert model.predict(X).tolist() == y


@pytest.mark.parametrize(
    "labels",
    [[1, 1, 3, 3, 3], list("aabbb"), [True, True, False, False, False], [2.0, 2.0, 5.0, 5.0, 5.0]],
)
@pytest.mark.parametrize(
    "container", [list, pd.Series, pd.Categorical, pl.Series, partial(np.array, dtype=object)]
)
def test_the_same_labels_come_back(model, labels, container):
    X = [[0.0], [0.1], [2.0], [2.1], [2.2]]
    predicted = model.fit(X, container(labels)).predict(X).tolist()
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])


def test_far_more_features_than_rows(model):
    X, y = blobs(40, n_classes=2, n_features=40_000, gap=0.3)
    assert model.fit(X[:20], y[:20]).score(X[20:], y[20:]) > 0.9


@pytest.mark.parametrize("settings", [{}, {"feature_scaling": "learned"}])
def test_noise_gives_probabilities_near_the_priors(model, settings):
    departures, separations = [], []
    for seed in range(6):
        X = np.random.default_rng(seed).normal(size=(150, 2000))
        y = np.arange(50) % 2
        model.set_params(**settings).fit(X[:50], y)
        departures.append(np.abs(model.predict_proba(X[50:]) - 0.5).mean())
        separations.append(roc_auc_score(y, model.held_out_embedding_[:, 0]))
    assert np.mean(departures) < 0.05
    assert np.mean(separations) == pytest.approx(0.5, abs=0.12)


def test_too_many_components_names_the_number_available():
    with pytest.warns(UserWarning, match="only 2 discriminant axes"):
        assert KDA(n_components=7).fit_transform(*blobs()).shape == (90, 2)


def test_the_callers_array_is_neither_kept_nor_written(model):
    X, y = blobs()
    frozen = X.copy()
    frozen.flags.writeable = False
    expected = clone(model).fit(frozen, y).predict_proba(frozen)
    model.fit(X, y)
    X[:] = 0
    np.testing.assert_array_equal(model.predict_proba(frozen), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    arrays(
        float,
        (14, 3),
        elements=st.sampled_from([0, 1, -1, 0.1, 1e-9, 3e7]) | st.floats(-9, 9, width=32),
    ),
    arrays(int, 14, elements=st.integers(0, 3)),
    st.sampled_from(["auto", "homoscedastic"]),
)
def test_any_input_gives_coherent_probabilities_or_a_clear_error(X, y, criterion):
    model = KSDA(criterion=criterion)
    if len(set(y)) == 1 or len(np.unique(X, axis=0)) == 1:
        with pytest.raises(ValueError, match=r"one class|All rows"):
            model.fit(X, y)
        return
    X_new = np.vstack([X, X + 0.3, X * 1e6])
    probabilities = model.fit(X, y).predict_proba(X_new)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(
        model.predict(X_new), model.classes_[probabilities.argmax(axis=1)]
    )
    assert np.isfinite(model.novelty_score(X_new)).all()


@pytest.mark.parametrize("direction", [[1, 1, 1, 1], [0, -1, 0, 0]])
def test_a_far_point_is_novel_and_gets_no_confident_label(unspoilt, data, direction):
    X = data[0]
    far = [X.mean(axis=0) + 50 * X.std(axis=0) * direction]
    assert unspoilt.novelty_score(far) > 2 * unspoilt.novelty_threshold_
    assert unspoilt.predict_proba(far).max() < 0.5


def test_groups_stop_subjects_from_vouching_for_themselves(model):
    X, y, groups = subjects()
    strangers = subjects(seed=1)[0]
    fooled = clone(model).fit(X, y)
    model.fit(X, y, groups=[f"subject {group}" for group in groups])
    assert roc_auc_score(y, fooled.held_out_embedding_[:, 0]) > 0.99
    assert roc_auc_score(y, model.held_out_embedding_[:, 0]) < 0.8
    assert model.predict_proba(strangers).max(axis=1).mean() < 0.7


def test_a_class_within_one_group_is_still_predicted_with_a_warning(model):
    X, y = blobs(gap=5)
    with pytest.warns(UserWarning, match="within a single group"):
        model.fit(X, y, groups=np.where(y == 0, 99, np.arange(90) % 10))
    assert model.score(X, y) > 0.95


def test_a_class_of_identical_rows_between_two_others(model):
    y = np.repeat([0, 1, 2], 40)
    X = np.random.default_rng(0).normal(size=(120, 2)) * (y > 0)[:, None] + np.c_[[0, 5, -5]][y]
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n_full_classes", [2, 7])
def test_classes_of_one_row_are_predicted(default, n_full_classes):
    X, y = blobs(400, n_classes=10, n_features=30)
    rows = np.concatenate(
        [np.flatnonzero(y == c)[: 4 if c < n_full_classes else 1] for c in range(10)]
    )
    assert default.fit(X[rows], y[rows]).score(X, y) > 0.9


@pytest.mark.parametrize("n_rare", [1, 2])
def test_uniform_priors_do_not_hand_every_row_to_a_tiny_class(model, n_rare):
    X, y = load_iris(return_X_y=True)
    model.set_params(priors="uniform").fit(X[: 50 + n_rare], y[: 50 + n_rare])
    assert model.score(X[:50], y[:50]) > 0.95


def test_a_wild_row_does_not_capture_the_importances(model):
    X, y = xor(n_noise=4)
    X[0, 3:] = 99999
    assert set(np.argsort(model.fit(X, y).feature_importances_)[-2:]) == {0, 1}


def test_a_constant_feature_that_comes_alive_is_novel(model):
    X, y = blobs()
    model.fit(np.insert(X, 0, 0, axis=1), y)
    assert model.novelty_score(np.insert(X, 0, 1e6, axis=1)).min() > model.novelty_threshold_


def test_an_unbounded_kernel_is_not_confident_far_away():
    X, y = blobs()
    assert KDA(kernel="linear").fit(X, y).predict_proba(X * 1e9).max() < 0.4
