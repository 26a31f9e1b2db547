import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, strategies as st
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsClassifier

import ksda
from ksda import KDA, KNDA, KSDA, RDA
from ksda.core.kernel import RBF
from ksda.core.rows import Folds
from ksda.core.solvers import nystrom
from ksda.core.solvers.ridge import ExactSolver
from tests import naive
from tests.samples import blobs

X, y = blobs(120, gap=1)
COUNTS = np.random.default_rng(0).integers(0, 4, len(y))
MODELS = [KSDA(), KDA(n_landmarks=30), KNDA(), KDA(classifier="linear_svm", sigma=2.0)]


@given(st.integers(0, 100), st.booleans())
def test_the_exact_solver_counts_a_weight_as_repeats(seed, has_groups):
    rows, labels = blobs(24, seed=seed)
    counts = np.random.default_rng(seed).integers(1, 5, 24)
    units = np.arange(24) // 2 if has_groups else np.arange(24)
    folds, targets = Folds(units, units % 3, 1.0 * counts, np.arange(24)), np.eye(3)[labels]
    fit = ExactSolver().solve(RBF(2.0), rows, targets, 0.3, folds)
    repeated = np.repeat(np.arange(24), counts)
    K, targets = naive.gram(rows[repeated], rows[repeated], 2.0), targets[repeated]
    coefficients, intercept = naive.ridge(K, targets, 0.3)
    np.testing.assert_allclose(fit.fitted[repeated], K @ coefficients + intercept, atol=1e-9)
    units = units[repeated]
    others = np.array([targets[units != unit].mean(axis=0) for unit in units])
    expected = naive.refits(K, targets, 0.3, units) + targets.mean(axis=0) - others
    np.testing.assert_allclose(fit.held_out[repeated], expected, atol=1e-9)


@pytest.mark.parametrize("is_iterative", [False, True])
def test_nystrom_minimises_the_weighted_error(is_iterative, iterate_beyond, monkeypatch):
    if is_iterative:
        iterate_beyond(10)
        monkeypatch.setattr(nystrom, "TOLERANCE", 1e-7)
    settings = {"feature_scaling": "none", "sigma": 1.0, "alpha": 0.5, "n_landmarks": 30}
    model, weights = KDA(**settings).fit(X, y, sample_weight=COUNTS + 1), COUNTS + 1
    (term,) = model._predictor.projection.terms
    K, rows = (
        naive.gram(term.representation(X), term.expansion.centres, 1.0),
        np.repeat(range(120), weights),
    )
    among = naive.gram(term.expansion.centres, term.expansion.centres, 1.0)
    coefficients, _ = naive.nystrom(K[rows], among, np.eye(3)[y[rows]], 0.5 * weights.mean())
    basis = np.column_stack([K @ coefficients, np.ones(120)])
    projected = model.transform(X)
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, projected)[0], projected, atol=2e-3)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_zero_weight_is_leaving_the_row_out_and_only_ratios_matter(model):
    kept, wild = COUNTS > 0, np.where(COUNTS[:, None] > 0, X, 1e6)
    found = model.fit(wild, y, sample_weight=1000 * COUNTS).decision_function(X)
    expected = model.fit(X[kept], y[kept], sample_weight=COUNTS[kept]).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_light_rows_with_wrong_labels_lose_to_heavy_ones(model):
    rows, labels = blobs(300, n_classes=2, gap=2)
    is_heavy = np.arange(300) % 3 == 0
    model.fit(rows, np.where(is_heavy, labels, 1 - labels), sample_weight=1 + 99 * is_heavy)
    assert model.score(*blobs(300, n_classes=2, gap=2, seed=1)) > 0.9


@pytest.mark.parametrize("n_landmarks", ["auto", 30])
def test_weights_move_the_probabilities_of_noise(n_landmarks):
    rows, labels = blobs(400, n_classes=2, gap=0)
    model = KDA(n_landmarks=n_landmarks).fit(rows, labels, sample_weight=1 + 3 * labels)
    assert model.predict_proba(rows + 0.1)[:, 1].mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("as_frame", [False, True])
def test_dask_takes_weights_too(as_frame):
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y, w=COUNTS), npartitions=3)
    lazy = [frame[[0, 1, 2, 3]], frame.y, frame.w]
    lazy = lazy if as_frame else [da.from_array(part, 50) for part in (X, y, COUNTS)]
    found = KDA(n_landmarks=30).fit(*lazy[:2], sample_weight=lazy[2])
    expected = KDA(n_landmarks=30).fit(X, y, sample_weight=COUNTS)
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_metadata_routing_brings_weights_to_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        model = KDA().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        kept = {"return_estimator": True, "return_indices": True}
        results = cross_validate(model, X, y, cv=2, params={"sample_weight": COUNTS}, **kept)
    rows = results["indices"]["train"][0]
    direct = KDA().fit(X[rows], y[rows], sample_weight=COUNTS[rows])
    np.testing.assert_array_equal(results["estimator"][0].transform(X), direct.transform(X))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(5), "each of the 120 rows"),
        (np.r_[1, 1, -1, np.ones(117)], "-1.0 at row 2"),
        (np.r_[np.nan, np.ones(119)], "nan at row 0"),
        (["heavy"] * 120, "must hold numbers"),
        (np.zeros(120), "Every sample_weight is zero"),
        (y == 0, "class"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        KDA().fit(X, y, sample_weight=weights)


def test_what_cannot_take_weights_says_so():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        KDA(classifier=KNeighborsClassifier()).fit(X, y, sample_weight=COUNTS)
    with pytest.raises(ValueError, match="from the Gram matrix"):
        KDA(kernel="precomputed").fit(X @ X.T, y, sample_weight=COUNTS)


@pytest.mark.parametrize("kind", [KDA, RDA])
def test_priors_by_label(kind):
    names = np.array(["b", "c", "a"])[y]
    found = kind(priors={"c": 3, "a": 1, "b": 2}).fit(X, names).predict_proba(X)
    np.testing.assert_array_equal(found, kind(priors=[1, 2, 3]).fit(X, names).predict_proba(X))
    with pytest.raises(ValueError, match="no entry for the class 'c'"):
        kind(priors={"a": 1, "b": 2, "C": 3}).fit(X, names)


def test_rows_of_little_weight_do_not_widen_the_prediction_sets():
    X, y = blobs(200, 2)
    is_wrong = np.arange(200) % 5 == 0
    model = KSDA().fit(X, y ^ is_wrong, sample_weight=np.where(is_wrong, 1e-6, 1))
    assert model.predict_set(X).sum(axis=1).mean() < 1.05


def test_a_rule_or_an_estimator_that_cannot_use_weights_says_so():
    (X, y), weights = blobs(), np.arange(1, 91)
    with pytest.warns(UserWarning, match="counts every neighbour alike"):
        KSDA(classifier="nearest_neighbor").fit(X, y, sample_weight=weights)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        ksda.assess(X, y, estimator=ksda.SDA(), sample_weight=weights)
    with pytest.raises(ValueError, match="no sample_weight may be zero"):
        ksda.assess(X @ X.T, y, estimator=KSDA(kernel="precomputed"), sample_weight=weights - 1)


def test_priors_in_a_series_go_by_its_index():
    (X, y), priors = blobs(gap=0.5), {2: 0.9, 0: 0.05, 1: 0.05}
    by_series, by_keys = (KSDA(priors=p).fit(X, y) for p in (pd.Series(priors), priors))
    np.testing.assert_array_equal(by_series.predict_proba(X), by_keys.predict_proba(X))
