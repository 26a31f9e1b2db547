from itertools import combinations

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist
from scipy.special import erf
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from ksda import APAC, HLDA, KNDA, LPP, NDA, SDA
from ksda.estimators.classical.axes import Span
from tests import naive
from tests.samples import blobs, xor


def skewed(n_classes=3, n_rows=121):
    X, y = blobs(n_rows, n_classes, gap=1.0)
    return (X * (1 + y[:, None] * [1, 0, 0.5, 0])) @ np.random.default_rng(1).normal(size=(4, 4)), y


def leading(between, against):
    return scipy.linalg.eigh(between, against)[1][:, ::-1]


def test_nda_matches_the_formula():
    X, y = skewed()
    axes = leading(
        naive.nonparametric_between(X, y, 3), naive.within(X, y) + 2 / len(X) * np.eye(4)
    )
    assert naive.same_axes(NDA(n_neighbors=3, alpha=2).fit_transform(X, y), X @ axes)


@pytest.mark.parametrize("settings", [{}, {"n_landmarks": 20}])
def test_knda_with_a_linear_kernel_is_nda(settings):
    X, y = skewed()
    kernel = KNDA(kernel="linear", alpha=0.5, feature_scaling="none", **settings)
    np.testing.assert_allclose(
        kernel.fit_transform(X, y), NDA(alpha=0.5).fit_transform(X, y), atol=1e-6
    )


def test_knda_is_nda_on_kernel_pca_coordinates():
    X, y = blobs(60)
    values, vectors = np.linalg.eigh(naive.gram(X, X, 2.0))
    expected = NDA(4, alpha=0.1).fit_transform(vectors * np.sqrt(values), y)
    model = KNDA(4, sigma=2.0, alpha=0.1, feature_scaling="none")
    np.testing.assert_allclose(model.fit_transform(X, y), expected, atol=1e-6)


@pytest.mark.parametrize("estimator", [APAC(), SDA(n_subclasses=1), HLDA(shrinkage=1)], ids=repr)
def test_with_two_classes_these_are_lda(estimator):
    X, y = skewed(2)
    lda = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert naive.same_axes(estimator.fit_transform(X, y), lda)


def test_apac_and_hlda_match_their_formulas():
    X, y = skewed(4)
    Z = X @ np.linalg.inv(scipy.linalg.sqrtm(naive.within(X, y)))
    shares, apac, hlda = np.bincount(y) / len(y), 0, 0
    for i, j in combinations(range(4), 2):
        gap = Z[y == i].mean(axis=0) - Z[y == j].mean(axis=0)
        distance, weight = np.linalg.norm(gap), shares[i] * shares[j]
        apac = apac + weight * erf(distance / 8**0.5) / (2 * distance**2) * np.outer(gap, gap)
        a, b = shares[[i, j]] / (shares[i] + shares[j])
        first, second = (0.8 * np.cov(Z[y == c].T, bias=True) + 0.2 * np.eye(4) for c in (i, j))
        logs = [scipy.linalg.logm(m) for m in (a * first + b * second, first, second)]
        g = np.linalg.solve(scipy.linalg.sqrtm(a * first + b * second), gap)
        hlda = hlda + weight * (np.outer(g, g) + (logs[0] - a * logs[1] - b * logs[2]) / (a * b))
    assert naive.same_axes(APAC().fit_transform(X, y), Z @ leading(apac, None)[:, :3])
    assert naive.same_axes(HLDA(shrinkage=0.2).fit_transform(X, y), Z @ leading(hlda, None))


def test_hlda_finds_a_difference_in_spread_alone():
    X, y = np.random.default_rng(0).normal(size=(400, 5)), np.arange(400) % 2
    X[y == 1, 3] *= 4
    assert abs(np.corrcoef(HLDA(1).fit_transform(X, y)[:, 0], X[:, 3])[0, 1]) > 0.98


def test_sda_matches_the_formula_and_its_criterion():
    X, y = skewed()
    total, conflicts, betweens = np.cov(X.T, bias=True), [], []
    for h in range(1, 6):
        gaps = [
            (len(s) * len(t), X[s].mean(0) - X[t].mean(0))
            for s, t in naive.rivals(naive.subclasses(X, y, h))
        ]
        betweens.append(sum(weight * np.outer(gap, gap) for weight, gap in gaps))
        u, w = leading(total, None), leading(betweens[-1], None)
        m = -(-np.linalg.matrix_rank(betweens[-1], hermitian=True, rtol=1e-10) // 2)
        conflicts.append(sum((u[:, j] @ w[:, i]) ** 2 for i in range(m) for j in range(i + 1)) / m)
    assert SDA().fit(X, y).n_subclasses_.tolist() == [np.argmin(conflicts) + 1] * 3
    assert naive.same_axes(SDA(n_subclasses=3).fit_transform(X, y), X @ leading(betweens[2], total))


def test_subclasses_let_a_linear_method_solve_xor():
    X, y = xor(400, n_noise=0)
    assert SDA(n_subclasses=2).fit(X, y).score(X, y) > 0.85 > 0.65 > APAC().fit(X, y).score(X, y)


def test_lpp_takes_the_smallest_solutions():
    X, _ = skewed()
    distances = cdist(X, X, "sqeuclidean")
    near = distances <= np.sort(distances, axis=1)[:, [4]]
    links = (near | near.T) * (distances > 0) * np.exp(-distances / (2 * 3.0**2))
    degrees = np.diag(links.sum(axis=1))
    Z = X - np.average(X, 0, links.sum(axis=1))
    axes = scipy.linalg.eigh(Z.T @ (degrees - links) @ Z, Z.T @ degrees @ Z)[1]
    assert naive.same_axes(LPP(n_neighbors=4, sigma=3.0).fit_transform(X), Z @ axes)


@pytest.mark.parametrize("estimator", [SDA(), NDA(), HLDA(), APAC(), LPP()], ids=repr)
def test_components_are_in_the_units_of_the_features(estimator):
    X, y = skewed()
    projected = estimator.fit_transform(X, y)
    np.testing.assert_allclose(
        projected - projected[0], (X - X[0]) @ estimator.components_.T, atol=1e-9
    )


@pytest.mark.parametrize("estimator", [LPP(), SDA(n_subclasses=1)], ids=repr)
@pytest.mark.parametrize("columns", [slice(2), slice(None)])
def test_row_order_changes_no_axis_and_no_sign(estimator, columns):
    X, y = load_iris(return_X_y=True)
    X, expected = X[:, columns], estimator.fit_transform(X[:, columns], y)
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(150)
        np.testing.assert_allclose(
            estimator.fit(X[order], y[order]).transform(X), expected, atol=1e-7
        )


def test_row_order_flips_no_sign_of_sda_with_subclasses():
    X, y = load_iris(return_X_y=True)
    expected = SDA(2, n_subclasses=2).fit_transform(X, y)
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(150)
        found = SDA(2, n_subclasses=2).fit(X[order], y[order]).transform(X)
        assert np.diag(np.corrcoef(found.T, expected.T), 2).min() > 0.9


@pytest.mark.parametrize("estimator", [SDA(), NDA(), HLDA(), APAC()], ids=repr)
def test_wide_rows_are_classified_about_as_by_shrunk_lda(estimator):
    X, y = blobs(300, n_classes=2, n_features=20_000, gap=0.1)
    assert NearestCentroid().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.97
    assert estimator.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


def test_the_ridge_for_few_rows_is_ledoit_and_wolfs():
    X, y = blobs(30, n_features=20)
    X = (X := X @ np.random.default_rng(0).normal(size=(20, 20))) / X.std(axis=0)
    residuals = X - np.array([X[y == label].mean(axis=0) for label in range(3)])[y]
    shrinkage = ledoit_wolf_shrinkage(residuals, assume_centered=True)
    expected = shrinkage / (1 - shrinkage) * np.mean(residuals**2)
    assert Span.of(X, standardise=True).ridge(y) == pytest.approx(expected)


def test_sda_finds_a_few_shifted_columns_among_thousands():
    random, y = np.random.default_rng(0), np.arange(280) % 2
    X = random.normal(size=(280, 15_000))
    X[:, :20] += 3 * y[:, None]
    assert SDA().fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.98
