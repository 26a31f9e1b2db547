"""Whatever sees the labels holds a subject's replicates, or a row's copies, out together."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ksda import KDA, KSDA

# How far a subject's rows lie apart, and whether `groups` says whose they are.
REPLICATES = pytest.mark.parametrize(
    ("jitter", "has_groups"),
    [(0.3, True), (0, False), (0.01, False)],
    ids=["groups", "copies", "near copies"],
)


def replicates(shift, jitter, n_subjects=30, n_each=8, seed=0):
    """Three cells in ten are gaps, and a subject's rows all have the same ones."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_subjects), n_each)
    X = random.normal(size=(n_subjects, 60))
    X[1::2, :20] += shift
    X[random.random(X.shape) < 0.3] = np.nan
    return X[groups] + jitter * random.normal(size=(len(groups), 60)), groups % 2, groups


@REPLICATES
def test_gaps_that_replicates_share_do_as_well_as_if_filled_first(jitter, has_groups):
    (X, y, groups), (new, y_new, _) = replicates(1, jitter), replicates(1, jitter, 200, 1, seed=1)
    groups, medians = groups if has_groups else None, np.nanmedian(X, axis=0)
    model = KSDA(effort="quick").fit(X, y, groups)
    filled = KSDA(effort="quick").fit(np.where(np.isnan(X), medians, X), y, groups)
    expected = filled.predict_proba(np.where(np.isnan(new), medians, new))
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-6)
    assert model.score(new, y_new) > 0.85


@REPLICATES
def test_noise_with_gaps_that_replicates_share_stays_noise(jitter, has_groups):
    (X, y, groups), (new, _, _) = replicates(0, jitter), replicates(0, jitter, 200, 1, seed=1)
    model = KSDA(effort="quick").fit(X, y, groups if has_groups else None)
    assert 0.25 < roc_auc_score(y, model.held_out_embedding_[:, 0]) < 0.75
    assert model.predict_proba(new).max(axis=1).mean() < 0.6


@REPLICATES
def test_a_category_that_names_the_subject_does_not_give_its_label_away(jitter, has_groups):
    X, y, groups = replicates(0, jitter, n_subjects=120, n_each=3)
    frame = pd.DataFrame(X[:, :10]).add_prefix("x").assign(home=pd.Categorical(groups))
    model = KDA(effort="quick").fit(frame, y, groups if has_groups else None)
    assert 0.35 < roc_auc_score(y, model.held_out_embedding_[:, 0]) < 0.65


@pytest.mark.parametrize("twin", ["float32", "noise"])
def test_near_copies_give_sets_that_cover_and_new_rows_that_are_not_novel(twin):
    random, y = np.random.default_rng(0), np.arange(1150) % 2
    X = random.normal(size=(1150, 10)) + np.outer(y, np.arange(10) < 2)
    rows, new = X[:150], X[150:]
    twins = rows.astype(np.float32) if twin == "float32" else random.normal(rows, 0.01)
    model = KSDA(effort="quick").fit(np.r_[rows, twins], np.tile(y[:150], 2))
    assert model.predict_set(new)[np.arange(1000), y[150:]].mean() == pytest.approx(0.9, abs=0.05)
    assert np.mean(model.novelty_score(new) > model.novelty_threshold_) < 0.1


@pytest.mark.parametrize(("n_levels", "n_factors"), [(4, 2), (2, 4)])
def test_the_set_points_of_an_experiment_are_no_near_copies(n_levels, n_factors):
    random = np.random.default_rng(0)
    levels = random.integers(n_levels, size=(500, n_factors))
    X, y = levels + 0.003 * random.normal(size=levels.shape), levels.sum(axis=1) % 2
    chances = KDA().fit(X[:200], y[:200]).predict_proba(X[200:])
    assert chances[np.arange(300), y[200:]].min() > 0.9


def test_large_clusters_are_held_out_whole_with_a_warning():
    X, y, _ = replicates(1, 0.01)
    with pytest.warns(UserWarning, match=r"240.*30"):
        KDA(effort="quick").fit(X, y)
