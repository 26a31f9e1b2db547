"""What a model says about one row besides its class: novelty, possible classes and reasons."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ksda import KDA, KSDA
from tests.samples import blobs, spectra, strokes, xor


@pytest.fixture(scope="module")
def model():
    return KDA(effort="quick").fit(*blobs(450, gap=1))


@given(st.integers(0, 999), st.floats(0.1, 300))
def test_familiarity_equals_a_whole_pass_and_predict_the_largest_probability(model, seed, spread):
    X, novelty = spread * blobs(30, seed=seed)[0], model._predictor.novelty
    remoteness = (cdist(novelty.scaling(X), novelty.references) / novelty.reaches).min(axis=1)
    expected = 1 / (1 + np.maximum(remoteness - 2, 0) ** 2)
    np.testing.assert_allclose(novelty.familiarity(X), expected, rtol=1e-9)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_neither_training_rows_nor_a_rare_class_are_novel():
    def draw(sizes, seed):
        y = np.repeat([0, 1], sizes)
        return np.random.default_rng(seed).normal(size=(len(y), 5)) + np.outer(
            y, np.eye(5)[0] * 4
        ), y

    flagged = []
    for seed in range(6):
        (X, y), (X_new, _) = draw([200, 15], seed), draw([300, 300], 10 + seed)
        fitted = KSDA(effort="quick").fit(X, y)
        assert np.mean(fitted.novelty_score(X[y == 1]) > fitted.novelty_threshold_) < 0.07
        flagged.append(fitted.novelty_score(X_new) > fitted.novelty_threshold_)
    by_class = np.reshape(flagged, (6, 2, 300)).mean(axis=(0, 2))
    assert by_class == pytest.approx([0.05, 0.05], abs=0.04)


def test_prediction_sets_follow_the_formula_and_cover_every_class(model):
    X, y = blobs(3000, gap=1, seed=1)
    own = softmax(model._predictor.rule.logits(model.held_out_embedding_), axis=1)
    floors = [np.sort(own[blobs(450)[1] == c, c])[13:15].mean() for c in range(3)]  # 0.1 × 151
    sets = model.predict_set(X)
    np.testing.assert_array_equal(sets, model.predict_proba(X) >= floors)
    assert [sets[y == c, c].mean() for c in range(3)] == pytest.approx([0.9] * 3, abs=0.06)
    assert (model.predict_set(X, level=0.99) >= sets).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_set(X, level=90)


@pytest.mark.parametrize(("n_rows", "is_always_possible"), [(8, True), (9, False)])
def test_a_class_with_too_few_rows_is_always_possible(n_rows, is_always_possible):
    X, y = blobs(2 * n_rows, 2, gap=4)
    assert KDA(effort="quick").fit(X, y).predict_set(X).all() == is_always_possible


def test_reasons_are_shapley_values_and_add_up_to_the_log_odds():
    X, y = xor(121, n_noise=0)
    fitted, median = KSDA().fit(X, y), np.median(X, axis=0)
    rows = X[:20]
    sign, expected = np.where(fitted.predict(rows), 1, -1), np.zeros((20, 2))
    for order in permutations(range(2)):
        current = np.tile(median, (20, 1))
        for column in order:
            before = fitted.decision_function(current)
            current[:, column] = rows[:, column]
            expected[:, column] += sign * (fitted.decision_function(current) - before) / 2
    np.testing.assert_allclose(fitted.explain(rows), expected, atol=1e-6)
    np.testing.assert_allclose(fitted.explain(rows[:1]), expected[:1], atol=1e-6)


def wide_table(n_rows):
    y = np.arange(n_rows) % 2
    X = np.random.default_rng(0).normal(size=(n_rows, 300))
    X[:, 200] += 5 * y
    return X, y


@pytest.mark.parametrize(
    ("make", "place"),
    [(wide_table, 200), (spectra, 80), (strokes, None)],
    ids=lambda v: str(v)[:22],
)
def test_reasons_add_up_and_find_the_cause_in_every_structure(make, place):
    X, y = make(41)
    fitted, start = KSDA().fit(X, y), (np.mean if make is spectra else np.median)(X, 0)[None]
    reasons, sign = fitted.explain(X[:8]), 2 * fitted.predict(X[:8]) - 1
    change = fitted.decision_function(X[:8]) - fitted.decision_function(start)
    np.testing.assert_allclose(reasons.sum(axis=1), sign * change, atol=1e-4)
    if place is not None:
        assert abs(reasons.mean(axis=0).argmax() - place) <= 4


def test_sets_and_reasons_need_probabilities():
    assert not hasattr(KDA(classifier="nearest_mean"), "predict_set")
    assert not hasattr(KDA(kernel="precomputed"), "explain")


def test_a_far_row_has_an_empty_set():
    model = KSDA().fit(*blobs(300, gap=0.7))
    assert not model.predict_set(np.full((1, 4), 1e3)).any()


@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 60), (2, 10), (6, 60)])
def test_training_rows_and_new_samples_of_their_subjects_are_not_novel(n_classes, n_columns):
    """The labels are noise, so held-out rows lie in a small cloud, far from training rows."""
    random, groups = np.random.default_rng(0), np.arange(240) // 6
    subjects = random.normal(size=(40, n_columns))[groups]
    X, again = (subjects + 0.3 * random.normal(size=subjects.shape) for _ in range(2))
    model = KSDA().fit(X, groups % n_classes, groups=groups)
    assert model.novelty_score(X).max() < model.novelty_threshold_
    assert np.mean(model.novelty_score(again) > model.novelty_threshold_) < 0.05
    assert np.mean(model.novelty_score(again + 3) > model.novelty_threshold_) > 0.95
