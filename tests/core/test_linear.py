"""LDA as a member, against refits from the formula and against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import ksda
from ksda.core.linear import LinearDiscriminant
from ksda.core.rows import Folds
from tests.samples import many_classes


def naive_distances(X, y, weights, alpha, points):
    means = np.array([np.average(X[y == c], 0, weights[y == c]) for c in range(y.max() + 1)])
    scatter = ((X - means[y]).T * weights) @ (X - means[y]) + alpha * np.eye(X.shape[1])
    gaps = points[:, None] - means
    return np.einsum("rcf,fg,rcg->rc", gaps, np.linalg.inv(scatter), gaps)


@settings(max_examples=12)
@given(st.sampled_from([3, 50]), st.sampled_from([30, 17, 7]), st.sampled_from([1e-2, 5.0]))
def test_held_out_distances_are_those_of_real_refits(n_features, n_units, alpha):
    random, rows = np.random.default_rng(0), np.arange(30)
    X, y, units = random.normal(size=(30, n_features)), rows // 6, rows % n_units
    y[-3:], weights = 0, random.uniform(0.5, 2, 30)  # so that a unit has two rows of one class
    found = LinearDiscriminant(X, y, Folds(units, units % 3, weights, rows))
    distances = found.held_out_distances(alpha)
    for held in (units == unit for unit in range(n_units)):
        expected = naive_distances(X[~held], y[~held], weights[~held], alpha, X[held])
        np.testing.assert_allclose(distances[held], expected, rtol=1e-6)


def test_new_rows_get_the_softmax_of_their_distances_and_its_gradient():
    (X, y), new = many_classes(5, 6), many_classes(5, 1, seed=1)[0]
    found = LinearDiscriminant(X, y, Folds.of_single_rows(30))
    function = found.solution(2.0, found.held_out_distances(2.0), 3.0).expansion
    expected = softmax(-3.0 * naive_distances(X, y, np.ones(30), 2.0, new) / 2, axis=1)
    np.testing.assert_allclose(function(new), expected, atol=1e-9)
    turned, steps = function.times(np.arange(10.0).reshape(5, 2) ** 2), 1e-6 * np.eye(X.shape[1])
    slopes = [(turned(new + step) - turned(new - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(turned.gradients(new), np.swapaxes(slopes, 0, 1), atol=1e-5)


def test_on_noise_a_rows_own_class_is_neither_nearer_nor_further_than_the_others():
    X, y = np.random.default_rng(0).normal(size=(600, 40)), np.arange(600) % 150
    found = LinearDiscriminant(X, y, Folds.of_single_rows(600))
    logits = found.held_out_logits(found.held_out_distances(1e4))
    assert np.mean(logits[np.arange(600), y][:, None] > logits) == pytest.approx(0.5, abs=0.04)


def test_many_small_classes_with_correlated_noise_do_as_well_as_lda(tmp_path):
    (X, y), (X_new, y_new) = many_classes(50, 4), many_classes(50, 30, seed=1)
    X, y = np.vstack([X, X[:1] + 9]), np.append(y, 50)  # a class of one row
    ksda.save(ksda.KSDA().fit(X, y), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    accuracy = model.score(X_new, y_new)
    assert model.members_["representation"].tolist() == ["linear discriminant"]
    assert accuracy > LinearDiscriminantAnalysis().fit(X, y).score(X_new, y_new) - 0.01
    assert model.predict_proba(X_new).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert model.feature_importances_.sum() == pytest.approx(1)
