import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from ksda import KDA, KSDA, SDA
from ksda.core.predictor import Predictor, Repeats
from tests.samples import blobs, halves, with_twins


def test_nearest_mean_uses_subclass_means():
    (X, y), (X_new, _) = blobs(gap=0.7), blobs(seed=1, gap=0.7)
    model = KSDA(classifier="nearest_mean", n_subclasses=2).fit(X, y)
    means = [model.transform(X)[model.subclass_labels_ == s].mean(axis=0) for s in range(6)]
    expected = cdist(model.transform(X_new), means).argmin(axis=1) // 2
    np.testing.assert_array_equal(model.predict(X_new), expected)


@pytest.mark.parametrize(
    ("classifier", "twin", "methods"),
    [
        ("nearest_neighbor", KNeighborsClassifier(1), []),
        ("linear_svm", SVC(kernel="linear", break_ties=True), ["decision_function"]),
        (LogisticRegression(), LogisticRegression(), ["predict_proba", "decision_function"]),
    ],
)
def test_classifiers_equal_their_twin_on_the_projection(classifier, twin, methods):
    (X, y), (X_new, _) = blobs(gap=0.7), blobs(seed=1, gap=0.7)
    y = np.array(["a", "b", "c"])[y]
    model = KDA(classifier=classifier).fit(X, y)
    expected = twin.fit(model.transform(X), y).predict(model.transform(X_new))
    np.testing.assert_array_equal(model.predict(X_new), expected)
    assert [m for m in ("predict_proba", "decision_function") if hasattr(model, m)] == methods


@pytest.mark.parametrize("n_classes", [2, 5])
def test_confidence_matches_accuracy_on_overlapping_classes(n_classes):
    model = KSDA().fit(*blobs(600, n_classes, gap=0.7))
    X, y = blobs(4000, n_classes, gap=0.7, seed=1)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.04)


def test_uniform_priors_recover_a_rare_class():
    X, y = blobs(1600, n_classes=2, gap=0.8)
    keep = (y == 0) | (np.arange(1600) < 200)
    X, X_test, y, y_test = halves(X[keep], y[keep])
    usual, uniform = (KDA(priors=priors).fit(X, y) for priors in (None, "uniform"))
    assert (
        recall_score(y_test, uniform.predict(X_test))
        > recall_score(y_test, usual.predict(X_test)) + 0.1
    )
    shift = uniform.decision_function(X[:20]) - usual.decision_function(X[:20])
    np.testing.assert_allclose(shift, np.log(np.mean(y == 0) / np.mean(y == 1)), atol=0.01)


def test_prediction_uses_only_the_kept_axis_and_no_class_is_masked():
    y = np.arange(150) % 3
    X = np.random.default_rng(0).normal(size=(150, 2)) + np.outer(y, [7, 0])
    model = KDA(n_components=1, kernel="linear").fit(X, y)
    along = model.predict(X)[np.argsort(model.transform(X)[:, 0])]
    assert np.count_nonzero(np.diff(along)) == 2
    assert model.score(X, y) > 0.97


def test_an_unseen_class_scores_as_novel_and_known_rows_rarely_do():
    X, X_test, y, y_test = halves(*load_digits(return_X_y=True))
    model = KSDA().fit(X[y != 4], y[y != 4])
    scores = model.novelty_score(X_test)
    assert roc_auc_score(y_test == 4, scores) > 0.95
    assert 0.02 < np.mean(scores[y_test != 4] > model.novelty_threshold_) < 0.09


@pytest.mark.parametrize("estimator", [KDA, SDA])
def test_your_own_classifiers_predict_decides(estimator):
    X, y = blobs(200, n_classes=2, gap=0.7)
    cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    model = estimator(classifier=cautious).fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    assert np.any((chances > 0.5) & (chances < 0.9))
    np.testing.assert_array_equal(model.predict(X), chances >= 0.9)


# --- A new row that equals training rows is answered with their labels in view ---


def test_twins_that_agree_answer_for_each_other_and_change_nothing_else():
    X, y = with_twins()
    model, new = KSDA().fit(X, y), X + 1e-9
    assert model.score(X, y) == 1
    np.testing.assert_array_equal(model.decision_function(X) > 0, y)
    assert model.predict_proba(new).max() < 0.75
    own = model._predictor
    without = Predictor(own.classes, own.projection, own.rule, own.novelty)
    np.testing.assert_array_equal(model.predict_proba(new), without.predict_proba(new))
    np.testing.assert_allclose(model.transform(X), model.transform(new), atol=1e-5)


@pytest.mark.parametrize(("do_agree", "groups"), [(False, None), (True, np.arange(90) % 60)])
def test_twins_are_ignored_if_they_agree_only_by_chance_or_there_are_groups(do_agree, groups):
    X, y = with_twins(do_agree=do_agree)
    model = KSDA(effort="quick").fit(X, y, groups)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X + 1e-9), atol=1e-5)


@pytest.mark.parametrize("theta", [0.3, 3.0])
def test_the_urn_is_recovered_from_pairs_that_were_drawn_from_it(theta):
    random, X = np.random.default_rng(0), np.repeat(np.arange(20_000.0), 2)[:, None]
    y = random.binomial(1, np.repeat(random.beta(theta / 2, theta / 2, 20_000), 2))
    repeats = Repeats.fit(X, y, X, y, np.full(40_000, 0.5))
    assert repeats.concentration == pytest.approx(theta, rel=0.3)
    found, size = repeats(np.array([[0.0], [0.5]]), np.full((2, 2), 0.5)), repeats.concentration
    assert found[:, 1] == pytest.approx([(size / 2 + y[:2].sum()) / (size + 2), 0.5])
