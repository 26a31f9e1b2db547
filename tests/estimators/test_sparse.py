"""Sparse matrices: narrow ones block by block, wide ones by their coordinates."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer

import ksda
from benchmarks.measure import allocated_bytes
from ksda import KDA, KNDA, KSDA, LPP
from ksda.data.steps import Context, Training, Wishes
from ksda.data.steps.completions import SparseCoordinates
from tests.samples import CLASSICAL, blobs, documents


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    ],
)
@pytest.mark.parametrize("estimator", [KDA(), KDA(n_landmarks=20), ksda.RDA()], ids=repr)
def test_a_narrow_matrix_gives_the_dense_answer(estimator, form):
    X, y = blobs(60)
    X[X < 0] = 0
    expected = clone(estimator).fit(X, y).predict_proba(X)
    found = clone(estimator).fit(form(X), y).predict_proba(form(X))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def coordinates_of(X, may_weigh):
    wishes = Wishes(may_weigh=may_weigh, keeps_distances=True)
    with patch("ksda.data.steps.WIDEST_AS_DENSE", 0):  # or a narrow matrix would be declined
        return SparseCoordinates.fit(X, Training(wishes=wishes))


@given(st.integers(0, 999), st.integers(2, 12))
def test_coordinates_keep_distances_to_the_training_rows(seed, n_rows):
    random = np.random.default_rng(seed)
    X = sparse.csr_array(random.normal(size=(20, 30)) * (random.random((20, 30)) < 0.3))
    coordinates, train = coordinates_of(X[:n_rows], may_weigh=False)
    expected = cdist(X.toarray(), X[:n_rows].toarray())
    np.testing.assert_allclose(cdist(coordinates(X, Context()), train), expected, atol=1e-6)


@pytest.mark.parametrize("width", [8, 40])
def test_a_sampled_basis_places_each_row_within_the_span_of_the_others(width, lower):
    lower("rows of a sparse basis", 12)
    X = np.random.default_rng(0).normal(size=(20, width))
    fitted, found = coordinates_of(sparse.csr_array(X), may_weigh=False)
    basis = fitted.values.reshape(12, width)
    for row, coordinates in zip(X, found, strict=True):
        others = basis[(basis != row).any(axis=1)].T
        inside = others @ np.linalg.lstsq(others, row)[0]
        expected = np.append(basis @ inside @ fitted.axes, np.linalg.norm(row - inside))
        np.testing.assert_allclose(coordinates, expected, atol=1e-6)


@pytest.mark.parametrize("seed", [101, 103])
def test_sets_cover_new_rows_when_the_basis_is_a_sample(seed, lower):
    lower("rows of a sparse basis", 600)
    random = np.random.default_rng(seed)
    X = sparse.csr_array(random.random((1700, 1100)) * (random.random((1700, 1100)) < 0.02))
    y = random.integers(2, size=1700)
    sets = KDA().fit(X[:700], y[:700]).predict_set(X[700:])
    assert sets[np.arange(1000), y[700:]].mean() == pytest.approx(0.9, abs=0.04)


def test_counts_become_tf_idf():
    X, _ = documents(30)
    _, coordinates = coordinates_of(X, may_weigh=True)
    rows = TfidfTransformer().fit_transform(X.log1p())
    np.testing.assert_allclose(coordinates @ coordinates.T, (rows @ rows.T).toarray(), atol=1e-9)


def test_a_named_width_means_the_same_on_a_wide_matrix():
    X, y = documents(60, 1500)
    model = KDA(kernel="rbf", sigma=6.0, alpha=0.1, feature_scaling="none")
    expected = clone(model).fit(X[:40].toarray(), y[:40]).transform(X.toarray())
    np.testing.assert_allclose(model.fit(X[:40], y[:40]).transform(X), expected, atol=1e-5)


@pytest.mark.parametrize("estimator", [KSDA(), KNDA(), LPP(2), *CLASSICAL], ids=repr)
def test_a_wide_matrix_is_learned_and_saved(estimator, tmp_path):
    X, y = documents(120)
    ksda.save(fitted := clone(estimator).fit(X[:80], y[:80]), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    if isinstance(model, LPP):
        np.testing.assert_allclose(model.transform(X[:3].toarray()), fitted.transform(X)[:3])
    else:
        assert model.score(X[80:], y[80:]) > 0.8
        np.testing.assert_array_equal(model.predict(X[:3].toarray()), fitted.predict(X)[:3])


def test_a_wide_matrix_is_never_dense_and_its_columns_have_importances():
    X, y = documents(200, 300_000)
    model = KSDA()
    size = allocated_bytes(lambda: model.fit(X, y).predict_proba(X))
    assert size < 8 * 200 * 300_000 / 5
    assert model.feature_importances_.shape == model.feature_scales_.shape == (300_000,)
    assert np.argsort(-model.feature_importances_)[:10].max() < 20


def test_what_needs_the_columns_is_refused_by_name():
    X, y = documents(30)
    with pytest.raises(ValueError, match=r"kernel='laplacian' needs the columns.*toarray"):
        KDA(kernel="laplacian").fit(X, y)
    X.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 29"):
        KDA().fit(X, y)
