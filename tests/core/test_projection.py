import numpy as np
import pytest

from ksda import KDA, KSDA
from tests import naive
from tests.samples import blobs, xor


def assert_equal_up_to_sign(actual, expected, atol=1e-6):
    signs = np.sign((actual * expected).sum(axis=0))
    np.testing.assert_allclose(actual * signs, expected, atol=atol)


@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian"])
@pytest.mark.parametrize("h", [1, 3])
def test_projection_matches_the_generalised_eigenproblem(kernel, h):
    (X, y), (X_new, _) = blobs(71), blobs(20, seed=1)
    model = KSDA(criterion="homoscedastic", kernel=kernel, n_subclasses=h).fit(X, y)
    parts = [
        (y[model.subclass_labels_ == s][0], np.flatnonzero(model.subclass_labels_ == s))
        for s in range(3 * h)
    ]
    K, K_new = (naive.gram(rows, X, model.sigma_, kernel) for rows in (X, X_new))
    expected, ratios = naive.discriminant(K, K_new, parts, model.alpha_)
    assert_equal_up_to_sign(model.transform(X_new), expected)
    np.testing.assert_allclose(model.explained_variance_ratio_, ratios, atol=1e-8)
    if kernel != "laplacian":
        for (_, rows), (_, wanted) in zip(parts, naive.subclasses(X, y, h), strict=True):
            assert set(rows) == set(wanted)


def test_priors_weigh_the_between_class_scatter():
    X, y = blobs(60)
    priors = np.array([0.7, 0.2, 0.1])
    model = KDA(criterion="homoscedastic", priors=priors).fit(X, y)
    K = naive.gram(X, X, model.sigma_)
    expected, _ = naive.discriminant(K, K, naive.subclasses(X, y, 1), model.alpha_, priors[y] / 20)
    assert_equal_up_to_sign(model.transform(X), expected)


def test_held_out_embedding_is_a_refit_on_the_same_targets():
    X, y = blobs(45)
    model = KDA(criterion="homoscedastic").fit(X, y)
    K, targets = naive.gram(X, X, model.sigma_), np.eye(3)[y] - 1 / 3
    coefficients, intercept = naive.ridge(K, targets, model.alpha_)
    to_axes = np.linalg.lstsq(K @ coefficients + intercept, model.transform(X), rcond=1e-9)[0]
    expected = naive.refits(K, targets, model.alpha_, np.arange(45)) + targets / 44
    np.testing.assert_allclose(model.held_out_embedding_, expected @ to_axes, atol=1e-7)


def test_the_first_axis_has_unit_variance_and_the_first_class_is_negative():
    X, y = blobs()
    projected = KSDA().fit_transform(X, y)
    assert projected[:, 0].std() == pytest.approx(1)
    assert np.all(projected[y == 0].mean(axis=0) < 0)


@pytest.mark.parametrize("criterion", ["auto", "homoscedastic"])
def test_precomputed_and_callable_kernels_match_the_named_one(criterion):
    (X, y), (X_new, _) = blobs(), blobs(seed=1)
    fixed = {"criterion": criterion, "alpha": 0.1, "n_subclasses": 2, "feature_scaling": "none"}
    expected = KSDA(kernel="rbf", sigma=3.0, **fixed).fit(X, y).transform(X_new)
    function = KSDA(kernel=lambda A, B: naive.gram(A, B, 3.0), **fixed).fit(X, y)
    np.testing.assert_allclose(function.transform(X_new), expected, atol=1e-7)
    if criterion != "auto":  # the default orders rows by their features, which a Gram matrix hides
        given = KSDA(kernel="precomputed", **fixed).fit(naive.gram(X, X, 3.0), y)
        np.testing.assert_allclose(given.transform(naive.gram(X_new, X, 3.0)), expected, atol=1e-7)


def test_standard_scaling_is_the_usual_one():
    X, y = blobs()
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    inside = KDA(criterion="homoscedastic", feature_scaling="standard").fit(X, y)
    outside = KDA(criterion="homoscedastic").fit(scaled, y)
    np.testing.assert_allclose(inside.transform(X), outside.transform(scaled), atol=1e-5)
    np.testing.assert_allclose(inside.feature_scales_, 1 / X.std(axis=0))


def test_a_linear_kernel_has_no_more_axes_than_features():
    X, y = blobs(n_classes=5, n_features=2)
    assert KDA(kernel="linear").fit_transform(X, y).shape == (90, 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", ["auto", "homoscedastic"])
def test_interacting_features_get_the_top_importances(seed, criterion):
    importances = KSDA(criterion=criterion).fit(*xor(seed=seed)).feature_importances_
    assert set(np.argsort(importances)[-2:]) == {0, 1}
    assert importances.sum() == pytest.approx(1)


def test_each_axis_credits_its_own_feature_whatever_its_unit():
    random = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [100, 50, 50])
    X = random.normal(size=(200, 4)) + np.array([[0, 0, 0, 0], [9, 2, 0, 0], [9, -2, 0, 0]])[y]
    importances = KDA(kernel="rbf").fit(X * [1e-3, 1, 1e3, 1], y).axis_importances_
    assert importances.argmax(axis=0).tolist() == [0, 1]
    np.testing.assert_allclose(importances.sum(axis=0), 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_two_valued_column_in_a_block_is_credited_under_a_narrow_kernel(seed):
    # At the column's own 0 and 1 the kernel is flat, so a gradient there would miss it.
    random, y = np.random.default_rng(seed), np.arange(120) % 2
    noise = random.normal(size=(120, 3))
    clinic = np.column_stack([y, random.integers(2, size=120), random.normal(size=120)])
    model = KSDA(kernel="rbf", sigma=0.4).fit({"noise": noise, "clinic": clinic}, y)
    assert model.feature_importances_[3] > 0.9
