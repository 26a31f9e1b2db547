"""The default on classes of several modes, on counts, and on a few large batches."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score

import ksda
from ksda import KDA, KSDA
from ksda.auto import policy
from ksda.auto.learning import in_shared_units
from ksda.auto.search import DistanceCache
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import Rows
from tests.samples import many_classes


def spectra_of_modes(n_rows=300, seed=0):
    """Each class is three kinds of sample. They differ in two peaks, under a rolling baseline.

    The kinds lie in a ring, with the classes taking turns, so no straight cut parts the classes.
    """
    random, places = np.random.default_rng(seed), np.linspace(0, 1, 120)
    modes, waves = np.arange(n_rows) % 6, np.sin(np.outer(np.arange(1, 9), 3 * places))
    peaks = np.exp(-(((places - np.c_[[0.3, 0.7]]) / 0.015) ** 2))
    heights = np.column_stack([np.cos(modes * np.pi / 3), np.sin(modes * np.pi / 3)])
    X = 200 * places + random.normal(size=(n_rows, 8)) @ waves + 6 * heights @ peaks
    return X + 0.5 * random.normal(size=X.shape), modes % 2, modes


@pytest.fixture(scope="module")
def fitted():
    return KSDA(structure="curve").fit(*spectra_of_modes()[:2])


def test_modes_under_shared_noise_are_found_and_drawn(fitted):
    _, y, modes = spectra_of_modes()
    assert fitted.members_["representation"][0].startswith("shared covariance of modes")
    assert fitted.score(*spectra_of_modes(seed=1)[:2]) > 0.98
    assert adjusted_rand_score(modes, fitted.subclass_labels_) > 0.95
    assert len(ksda.plots.scores(fitted, y).patches) == 2 + 6  # an ellipse for each


def test_the_modes_change_no_answer(fitted, tmp_path):
    (X, y, _), X_new = spectra_of_modes(), spectra_of_modes(seed=1)[0]
    whole = KDA(structure="curve").fit(X, y)
    assert (whole.transform(X_new).shape[1], fitted.transform(X_new).shape[1]) == (1, 5)
    ksda.save(fitted, tmp_path / "model.ksda")
    found = ksda.load(tmp_path / "model.ksda").predict_proba(X_new)
    np.testing.assert_allclose(found, whole.predict_proba(X_new), atol=1e-3)


def test_the_importances_lie_on_the_peaks_that_part_the_modes(fitted):
    places = np.linspace(0, 1, 120)
    is_near = np.minimum(np.abs(places - 0.3), np.abs(places - 0.7)) < 0.05
    assert fitted.feature_importances_[is_near].sum() > 0.7


@pytest.mark.parametrize("modes", [policy.WHOLE_CLASSES, policy.SMALL_MODES])
def test_a_folds_axes_do_not_depend_on_its_labels_and_follow_the_weights(modes):
    X, y, _ = spectra_of_modes(90)
    weights = np.where(np.arange(90) < 10, 1e-12, 1.0)
    rows = Rows.arrange(X, y, np.arange(90), np.random.default_rng(0), weights=weights)
    scaling = ColumnStatistics(X).centred()

    def points(rows, fold):
        return pdist(in_shared_units(DistanceCache(rows), scaling, modes).by_fold[fold](X))

    flipped = replace(rows, labels=np.where(rows.fold_numbers == 0, 1 - rows.labels, rows.labels))
    np.testing.assert_allclose(points(rows, 0), points(flipped, 0))
    assert not np.allclose(points(rows, 1), points(flipped, 1))
    assert not np.allclose(points(rows, 0), points(replace(rows, weights=None), 0))


def test_subjects_that_are_modes_do_not_make_noise_look_predictable():
    random, groups = np.random.default_rng(0), np.arange(240) // 6
    X = (random.normal(size=(40, 80))[groups] + 0.2 * random.normal(size=(240, 80))).cumsum(axis=1)
    tried = KSDA().fit(X, groups % 2, groups).tuning_results_
    is_shared = np.char.startswith(tried["feature_scaling"], "shared covariance of modes")
    assert tried["held_out_loss"][is_shared].min() > 0.45  # guessing has 0.5


def counts(n_rows, seed):
    """Five of 100 taxa are commoner in one class, and the rows' depths vary a hundredfold."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    logs = np.random.default_rng(7).normal(0, 1.5, 100) + 0.7 * random.normal(size=(n_rows, 100))
    logs[:, :5] += y[:, None]
    return random.poisson(np.exp(logs) * 10 ** random.uniform(1, 3, (n_rows, 1))), y


def test_counts_are_tried_as_logarithms_of_shares_and_logarithms_are_not():
    X, y = counts(80, seed=0)
    model = KSDA().fit(X, y)
    losses = pd.DataFrame(model.tuning_results_).groupby("feature_scaling").held_out_loss.min()
    assert losses["log shares, F-scaled"] < 0.6 * losses["robust"]
    assert model.score(*counts(1000, seed=1)) > 0.88
    assert "log shares" not in KSDA().fit(np.log1p(X), y).tuning_results_["feature_scaling"]


def forest_weight(X, y, groups):
    members = KSDA().fit(X, y, groups).members_
    return members["weight"][members["representation"] == "forest leaves"].sum()


def test_with_a_few_batches_the_forest_gets_half_unless_it_is_outclassed():
    random, y, batches = np.random.default_rng(0), np.arange(160) % 2, np.arange(160) // 40
    noise = random.normal(size=(160, 30))
    weak = noise + 0.35 * y[:, None] + 0.3 * random.normal(size=(4, 30))[batches]
    assert forest_weight(weak, y, batches) >= 0.5 > forest_weight(weak, y, np.arange(160) // 4)
    assert 0.5 <= forest_weight({"a": weak[:, :15], "b": weak[:, 15:]}, y, batches) < 1
    slanted = 0.2 * noise + 10 * random.normal(size=(160, 1)) + np.eye(30)[0] * y[:, None]
    assert forest_weight(slanted, y, batches) < 0.1


def test_many_small_classes_with_correlated_noise_do_as_well_as_lda(tmp_path):
    (X, y), (X_new, y_new) = many_classes(50, 4), many_classes(50, 30, seed=1)
    X, y = np.vstack([X, X[:1] + 9]), np.append(y, 50)  # a class of one row
    ksda.save(ksda.KSDA().fit(X, y), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    accuracy = model.score(X_new, y_new)
    assert model.members_["representation"].tolist() == ["shared covariance, class means"]
    assert accuracy > LinearDiscriminantAnalysis().fit(X, y).score(X_new, y_new) - 0.01
    assert model.predict_proba(X_new).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("estimator", [KDA, KSDA])
def test_class_means_end_the_search_on_many_rows_of_small_gaussian_classes(estimator):
    (X, y), (X_new, y_new) = many_classes(130, 10), many_classes(130, 10, seed=1)
    model = estimator().fit(X, y)
    assert model.solver_ == "exact"
    assert not {"forest leaves", "learned"} & set(model.tuning_results_["feature_scaling"])
    assert model.tuning_results_["weight"].sum() == 1
    lda = LinearDiscriminantAnalysis().fit(X, y)
    assert model.score(X_new, y_new) > lda.score(X_new, y_new) - 0.01


def test_many_small_classes_that_are_not_gaussian_keep_their_kernels():
    """Each class has two modes, with its mean halfway between them."""
    random, y = np.random.default_rng(0), np.arange(1200) % 30
    X = random.normal(size=(30, 8))[y] * random.choice([-3, 3], (1200, 1))
    X += random.normal(size=X.shape)
    model = KSDA().fit(X[:360], y[:360])
    assert "class means" not in " ".join(model.members_["representation"])
    assert model.score(X[360:], y[360:]) > 0.85


@pytest.mark.parametrize("given", [{"alpha": 0.1}, {"n_subclasses": 2}, {"solver": "nystrom"}])
def test_class_means_override_no_setting(given):
    model = KSDA(**given).fit(*many_classes(30, 6))
    assert "class means" not in " ".join(model.tuning_results_["feature_scaling"])
