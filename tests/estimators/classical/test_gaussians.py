import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from ksda import RDA, GaussianMixtureClassifier
from tests import naive
from tests.samples import blobs, subjects


@pytest.mark.parametrize(
    ("pooling", "shrinkage", "corner"),
    [
        (1, 0, LinearDiscriminantAnalysis()),
        (0, 0, QuadraticDiscriminantAnalysis()),
        (1, 1, NearestCentroid()),
    ],
)
def test_the_corners_of_rda(pooling, shrinkage, corner):
    X, y = blobs(300, gap=0.8)
    ours = RDA(pooling=pooling, shrinkage=shrinkage).fit(X, y)
    np.testing.assert_array_equal(ours.predict(X), corner.fit(X, y).predict(X))


@pytest.mark.parametrize("n_features", [4, 60])
def test_rda_matches_the_formula_in_and_beyond_the_span(n_features):
    X, y = blobs(50, n_features=n_features, gap=0.2)
    X, X_new, y, logs = X[:31], X[31:], y[:31], []
    for rows in (X[y == c] for c in range(3)):
        own, pooled = 0.7 * len(rows), 0.3 * len(X)
        mixed = (own * np.cov(rows.T, bias=True) + pooled * naive.within(X, y)) / (own + pooled)
        shrunk = 0.6 * mixed + 0.4 * np.trace(mixed) / n_features * np.eye(n_features)
        logs.append(
            multivariate_normal(rows.mean(axis=0), shrunk).logpdf(X_new) + np.log(len(rows))
        )
    ours = RDA(pooling=0.3, shrinkage=0.4).fit(X, y).predict_proba(X_new)
    np.testing.assert_allclose(ours, softmax(np.transpose(logs), axis=1), atol=1e-9)


def test_rda_leaves_unlike_covariances_apart_and_shrinks_noisy_ones():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    assert RDA().fit(X * (1 + 4 * y[:, None]), y).pooling_ < 1
    assert RDA().fit(*blobs(60, n_features=40, gap=0.4)).shrinkage_ >= 0.25
    assert RDA(pooling=0.3).fit(*subjects()).pooling_ == 0.3


def test_mdl_recovers_a_known_mixture():
    centres = np.array([[0, 0], [9, 0], [0, 9], [9, 9], [20, 0], [20, 20]])
    parts = np.arange(900) % 6
    X, y = (
        centres[parts] + np.random.default_rng(0).normal(size=(900, 2)),
        np.array([0, 1, 1, 0, 0, 2])[parts],
    )
    model = GaussianMixtureClassifier().fit(X, y)
    assert model.n_components_.tolist() == [3, 2, 1]
    assert model.score(X, y) == 1
    assert GaussianMixtureClassifier(2).fit(X, y).n_components_.tolist() == [2, 2, 2]


def test_the_mixture_rule_is_maximum_likelihood_unless_given_priors():
    X, y = np.r_[np.tile([-2.0, 0], 45), np.tile([0, 2.0], 5)][:, None], np.arange(100) >= 90
    likelihood, posterior = (
        GaussianMixtureClassifier(1, priors=p).fit(X, y) for p in ("uniform", None)
    )
    np.testing.assert_allclose(likelihood.predict_proba([[0]]), [[0.5, 0.5]])
    np.testing.assert_allclose(posterior.predict_proba([[0]]), [[0.9, 0.1]])
