"""The solver that compares rows with the classes' means, against its formula."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import softmax

from ksda.core.kernel import RBF
from ksda.core.rows import Folds
from ksda.core.solvers.means import ClassMeans


def naive_squares(X, y, weights, units, is_kept, point):
    """Its squared distances from the means of the rows that are kept, and their units' counts."""
    classes = [is_kept & (y == label) for label in range(y.max() + 1)]
    means = np.array([np.average(X[own], 0, weights[own]) for own in classes])
    return np.sum((point - means) ** 2, axis=1), [len(set(units[own])) for own in classes]


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([1, 2]))
def test_the_scores_are_those_of_the_formula_and_of_real_refits(seed, rows_a_unit):
    random, rows = np.random.default_rng(seed), np.arange(30)
    X, y, units = random.normal(size=(30, 4)), np.minimum(rows // 6, 3), rows // rows_a_unit
    weights, new = random.uniform(0.5, 2, 30), random.normal(size=(5, 4))
    folds = Folds(units, units % 3, weights, rows)
    solution = ClassMeans().solve(RBF(1.5), X, np.eye(4)[y], 0.0, folds)

    held_out = [naive_squares(X, y, weights, units, units != units[i], X[i]) for i in rows]
    own = [
        squares[c] / (1 + 1 / counts[c]) for (squares, counts), c in zip(held_out, y, strict=True)
    ]

    def probabilities(squares, counts):
        logits = (np.median(own) / np.array(counts) - squares) / (2 * 1.5**2)
        return softmax(logits + np.log(np.bincount(y, weights)))

    np.testing.assert_allclose(solution.held_out, [probabilities(*each) for each in held_out])
    expected = [probabilities(*naive_squares(X, y, weights, units, rows >= 0, x)) for x in new]
    np.testing.assert_allclose(solution.expansion(new), expected)
    np.testing.assert_allclose(solution.expansion(X), solution.fitted)


def test_the_gradients_match_finite_differences():
    X, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 5
    solution = ClassMeans().solve(RBF(), X, np.eye(5)[y], 0.0, Folds.of_single_rows(30))
    turned = solution.expansion.times(np.arange(10.0).reshape(5, 2) ** 2)
    slopes = [(turned(X + step) - turned(X - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(turned.gradients(X), np.swapaxes(slopes, 0, 1), atol=1e-5)


def test_on_noise_a_rows_own_class_is_neither_nearer_nor_further_than_the_others():
    X, y = np.random.default_rng(0).normal(size=(600, 40)), np.arange(600) % 150
    found = ClassMeans().solve(RBF(3), X, np.eye(150)[y], 0.0, Folds.of_single_rows(600)).held_out
    assert np.mean(found[np.arange(600), y][:, None] > found) == pytest.approx(0.5, abs=0.04)
