import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from ksda import KDA, KSDA, load, save
from ksda.auto import local_route, policy
from tests.samples import blobs, checkerboard, subjects, xor


@pytest.fixture
def small_cells(monkeypatch):
    """The local solver from 300 rows on, with every size scaled down."""
    sizes = {
        "LOCAL_ROWS": (300, 300),
        "CELL_ROWS": 150,
        "FIRST_LANDMARKS": 30,
        "EXACT_ROWS": 500,
        "TUNING_ROWS": (200, 200, 200),
        "LANDMARKS": (20, 300, 300),
        "TRIAL_CELLS": (5, 100),
    }
    for name, size in sizes.items():
        monkeypatch.setattr(policy, name, size)


def test_local_members_follow_detail_that_landmarks_cannot(small_cells, tmp_path):
    (X, y), (X_test, y_test) = checkerboard(3000), checkerboard(1000, seed=1)
    model = KSDA().fit(X, y)
    accuracy, probabilities = model.score(X_test, y_test), model.predict_proba(X_test)
    assert (model.solver_, model.members_["representation"][0][-5:]) == ("local", "local")
    assert accuracy > KSDA(n_landmarks=60).fit(X, y).score(X_test, y_test) + 0.1
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
    assert np.mean((model.held_out_embedding_[:, 0] > 0) == y) == pytest.approx(accuracy, abs=0.03)
    assert model.transform(X)[:, 0].std() == pytest.approx(1, abs=0.1)
    assert np.nansum(model.tuning_results_["weight"]) == pytest.approx(1)
    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X_test), probabilities)
    np.testing.assert_allclose(model.predict_proba(X_test[7:8]), probabilities[7:8], atol=1e-9)
    assert model.predict_proba([[1e60, -1e30]]) == pytest.approx(0.5, abs=0.01)


@pytest.fixture
def landmarks_tried(small_cells, monkeypatch):
    counts, solve = [], local_route._solve_globally

    def counting(leader, count, route, task):
        counts.append(count)
        return solve(leader, count, route, task)

    monkeypatch.setattr(local_route, "_solve_globally", counting)
    return counts


@pytest.mark.parametrize(("n_rows", "width", "most"), [(1000, 60, 300), (400, 80, 400)])
def test_landmarks_are_added_only_while_they_gain(n_rows, width, most, landmarks_tried):
    """A linear boundary needs about a landmark for each column."""
    X = np.random.default_rng(0).normal(size=(n_rows, width))
    model = KDA().fit(X, y := X.sum(axis=1) > 0)
    assert max(landmarks_tried) == most
    assert roc_auc_score(y, model.held_out_embedding_[:, 0]) > 0.9


def test_kept_kernel_values_give_the_calibration_rows_their_own_scores(small_cells, monkeypatch):
    solve, compared = local_route._solve_globally, []

    def both_ways(leader, count, route, task):
        found = []
        for is_reused in (False, True):
            samples = replace(task.samples, holds_all_rows=is_reused)
            own = replace(task, samples=samples, random=np.random.default_rng(0))
            found.append(solve(leader, count, route, own))
        for name in ("fitted", "held_out"):
            np.testing.assert_allclose(*(getattr(each[1], name) for each in found), atol=1e-4)
        compared.append(route.keeps_blocks)
        return found[1]

    monkeypatch.setattr(local_route, "_solve_globally", both_ways)
    monkeypatch.setattr(policy, "LEARNING_STEPS", ())  # a cross-fitted member reuses nothing
    X = np.random.default_rng(0).normal(size=(1000, 40))
    KDA().fit(X, X.sum(axis=1) > 0)
    assert any(compared)


def test_no_landmarks_are_added_where_cells_do_far_better(landmarks_tried):
    KDA().fit(*checkerboard(3000))
    assert landmarks_tried == [30]


def test_no_landmarks_are_added_where_no_loss_is_left(landmarks_tried):
    X, y = blobs(1000, n_classes=2, n_features=20, gap=3.0)
    assert KDA().fit(X, y).score(X, y) == 1
    assert landmarks_tried == [30]


def test_neither_row_order_nor_threads_change_a_local_fit(small_cells):
    X, y = xor(700, n_noise=3)
    first, second = (KSDA(n_jobs=n).fit(X[::step], y[::step]) for n, step in ((1, 1), (2, -1)))
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(
        first.held_out_embedding_, second.held_out_embedding_[::-1], atol=1e-6
    )
    assert set(np.argsort(first.feature_importances_)[-2:]) == {0, 1}
    assert set(np.argsort(np.abs(first.explain(X[:20])).sum(axis=0))[-2:]) == {0, 1}


@pytest.mark.parametrize("kind", ["wide", "coarse", "copies", "groups"])
def test_noise_stays_noise_in_cells(kind, small_cells):
    random, groups = np.random.default_rng(0), None
    X, y = random.normal(size=(900, 120)), random.integers(2, size=900)
    if kind == "coarse":
        X = 1.0 * (X[:, :2] > 0)
    elif kind == "copies":
        X, y = np.tile(X[:300, :5], (3, 1)), np.tile(y[:300], 3)
    elif kind == "groups":
        X, y, groups = subjects(300, 3)
    assert roc_auc_score(y, KDA().fit(X, y, groups).held_out_embedding_[:, 0]) < 0.62


def test_weights_subclasses_and_a_rare_class_hold_in_cells(small_cells):
    X, y = blobs(900, n_classes=2, gap=0.4)
    X[:8], y[:8] = X[:8] / 5 + 6, 2
    model = KSDA(n_subclasses=[2, 2, 1]).fit(X, y, sample_weight=np.where(y == 1, 6, 1))
    np.testing.assert_array_equal(np.array([0, 0, 1, 1, 2])[model.subclass_labels_], y)
    recalls = recall_score(y, model.predict(X), average=None)
    assert (recalls[1] > recalls[0] + 0.2, recalls[2]) == (True, 1)


def test_the_local_solver_can_be_asked_for_but_not_with_a_fixed_kernel():
    X, y = blobs(30, gap=4)
    assert KSDA(solver="local").fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match=r"solver='local' needs.*kernel"):
        KSDA(solver="local", kernel="rbf").fit(X, y)
