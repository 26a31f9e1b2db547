import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics import recall_score, roc_auc_score

from ksda import KDA, KSDA, load, save
from ksda.auto import policy
from ksda.core.calibration import likeliest_mix
from ksda.core.kernels.base import Kernel
from ksda.core.members import Member
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.solvers.local.solver import LocalSolver
from ksda.core.solvers.local.trees import Tree
from tests import naive
from tests.samples import blobs, cache_of, checkerboard, subjects, xor


@pytest.fixture
def small_cells(monkeypatch):
    """The local solver from 300 rows on, with every size scaled down."""
    sizes = {"local_rows": (300, 300), "cell_rows": 150, "first_landmarks": 30, "exact_rows": 500}
    limits = replace(policy.LIMITS, tuning_rows=(200, 200, 200), landmarks=(20, 300, 300), **sizes)
    monkeypatch.setattr(policy, "LIMITS", limits)
    monkeypatch.setattr(policy, "PILOT_CELLS", (5, 100))


def trees_of(member, data, workers, cell_rows, is_seen=None):
    is_seen = np.zeros(len(data), bool) if is_seen is None else is_seen
    random = np.random.default_rng(0)
    return fit_trees(member, data, data.labels, is_seen, cell_rows, random, workers)


def cells_of(tree):
    return [tree.rows[tree.span(cell)] for cell in range(tree.n_cells)]


@given(st.integers(1, 200), st.integers(1, 9), st.integers(1, 6))
def test_a_tree_deals_equal_cells_and_routes_each_row_to_its_own(n_rows, n_cells, width):
    points = np.random.default_rng(n_rows).normal(size=(n_rows, width)).astype(np.float32)
    tree = Tree.grow(points, np.ones(width, np.float32), min(n_cells, n_rows), seed=0)
    assert np.ptp(list(map(len, cells_of(tree)))) <= 1
    assert [sorted(rows) for _, rows in tree.route(points)] == list(map(sorted, cells_of(tree)))


@pytest.mark.parametrize("family", ["rbf", "exponential", "laplacian"])
def test_predictions_match_a_naive_ridge_in_each_cell(family, workers):
    X, y = blobs(600, n_features=7, gap=0.7)
    X[:, 5], X[:, 6] = 3.0, X[:, 0] > 2  # constant, and constant in most cells
    data, new = cache_of(X, y, workers).data, blobs(20, n_features=7, seed=1)[0]
    scaling = ColumnStatistics(X).centred()
    expansion, *_ = trees_of(
        Member(scaling, Kernel(family, 3.0), 0.5, n_trees=2), data, workers, 300
    )
    sums, totals = np.zeros((20, 3)), np.zeros((20, 1))
    for ridges in expansion.trees:
        for cell, rows in ridges.tree.route(scaling(new).astype(np.float32)):
            own = cells_of(ridges.tree)[cell]
            K, across = (naive.gram(Z, data.X[own], 3.0, family) for Z in (data.X[own], new[rows]))
            coefficients, intercept = naive.ridge(K, data.class_indicators[own], 0.5)
            votes = (across**4).sum(axis=1, keepdims=True) ** 3
            sums[rows] += votes * (across @ coefficients + intercept)
            totals[rows] += votes
    np.testing.assert_allclose(expansion(scaling(new)), sums / totals, atol=2e-4)


def test_held_out_scores_equal_refits_without_the_rows_group(workers):
    X, y = blobs(120, gap=0.7)
    data = cache_of(X, y, workers, np.arange(120) % 25).data
    member = Member(ColumnStatistics(X).centred(), Kernel("rbf", 2.0), 0.3, n_trees=3)
    expansion, _, held_out = trees_of(member, data, workers, 45)
    sums, totals = np.zeros((120, 3)), np.zeros((120, 1))
    for rows in (rows for ridges in expansion.trees for rows in cells_of(ridges.tree)):
        K, units = naive.gram(data.X[rows], data.X[rows], 2.0), data.holdout.units[rows]
        votes = (K**4 * (units[:, None] != units)).sum(axis=1, keepdims=True) ** 3
        sums[rows] += votes * naive.refits(K, data.class_indicators[rows], 0.3, units)
        totals[rows] += votes
    np.testing.assert_allclose(held_out, sums / totals, atol=1e-4)


def test_a_cell_of_one_group_says_nothing_about_it(workers):
    X, y, groups = subjects(4, 50)
    data = cache_of(X, y, workers, groups).data
    member = Member(ColumnStatistics(X).centred(), Kernel("rbf"), 0.3, n_trees=3)
    assert roc_auc_score(data.labels, trees_of(member, data, workers, 10)[2][:, 1]) < 0.6


def test_a_seen_row_is_held_out_only_by_the_trees_of_its_folds_scales(workers):
    X, y = blobs(90)
    data, scaling = cache_of(X, y, workers).data, ColumnStatistics(X).centred()
    blind = tuple(scaling.rescaled(factor) for factor in (1e-4, 1.0, 1.0))
    member = Member(scaling, Kernel("rbf", 2.0), 0.3, blind, n_trees=3)
    scores = trees_of(member, data, workers, 90, np.ones(90, bool))[2]
    knows_nothing = np.ptp(scores, axis=1) < 0.05
    np.testing.assert_array_equal(knows_nothing, data.folds == 0)


def test_the_gradient_of_one_tree_matches_finite_differences(workers):
    X, y = blobs(100, gap=0.7)
    member = Member(ColumnStatistics(X).centred(), Kernel("rbf", 2.0), 0.3, n_trees=1)
    expansion = trees_of(member, cache_of(X, y, workers).data, workers, 50)[0]
    points, steps = np.array([[1.0, -1.0, 0.5, 2.0], [-1.0, 1.0, -0.5, -2.0]]), 1e-2 * np.eye(4)
    change = np.array([expansion(point + steps) - expansion(point - steps) for point in points])
    np.testing.assert_allclose(expansion.gradients(points), change / 2e-2, atol=1e-3)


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
    counts, solve = [], LocalSolver._globally

    def counting(solver, member, problem):
        counts.append(member.n_landmarks)
        return solve(solver, member, problem)

    monkeypatch.setattr(LocalSolver, "_globally", counting)
    return counts


@pytest.mark.parametrize(
    ("n_rows", "width", "most"), [(1000, 4, 30), (1000, 60, 300), (400, 80, 400)]
)
def test_landmarks_are_added_only_while_they_gain(n_rows, width, most, landmarks_tried):
    """A linear boundary needs about a landmark for each column."""
    X = np.random.default_rng(0).normal(size=(n_rows, width))
    model = KDA().fit(X, y := X.sum(axis=1) > 0)
    assert max(landmarks_tried) == most
    assert roc_auc_score(y, model.held_out_embedding_[:, 0]) > 0.9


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
        X, y, groups = subjects(150, 6)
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


def test_cells_that_point_outside_the_rows_are_refused(workers):
    X, y = blobs(30)
    member = Member(ColumnStatistics(X).centred(), Kernel("rbf"), 0.3, n_trees=1)
    expansion = trees_of(member, cache_of(X, y, workers).data, workers, 10)[0]
    with pytest.raises(ValueError, match="cells are broken"):
        replace(expansion, centres=expansion.centres[:-1])


def test_members_are_mixed_by_what_they_classify_and_not_by_their_scale():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=2000)
    faint = 0.1 * (np.eye(3)[labels] + 0.3 * random.normal(size=(2000, 3)))
    bold = np.eye(3)[labels] + 0.45 * random.normal(size=(2000, 3))
    slopes, loss = likeliest_mix(np.array([faint, bold, -bold]), labels, np.ones(2000))
    # Under Gaussian noise, the right weight is a signal's size over its variance.
    np.testing.assert_allclose(slopes[:2] - [0, slopes[2]], [0.1 / 0.03**2, 1 / 0.45**2], rtol=0.3)
    assert loss < likeliest_mix(faint[None], labels, np.ones(2000))[1]
