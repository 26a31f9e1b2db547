from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics import roc_auc_score

from ksda.core.kernel import KERNELS, RBF
from ksda.core.rows import Folds
from ksda.core.solvers.cells import LocalSolver, Tree
from tests import naive
from tests.samples import blobs, subjects


def solve(solver, kernel, X, y, units=None):
    units = np.arange(len(X)) if units is None else units
    folds = Folds(units, units % 3, np.ones(len(X)), np.arange(len(X)))
    return solver.solve(kernel, X, np.eye(y.max() + 1)[y], 0.3, folds)


def cells_of(tree):
    return [tree.rows[tree.span(cell)] for cell in range(tree.n_cells)]


@given(st.integers(1, 200), st.integers(1, 9), st.integers(1, 6))
def test_a_tree_deals_equal_cells_and_routes_each_row_to_its_own(n_rows, n_cells, width):
    points = np.random.default_rng(n_rows).normal(size=(n_rows, width)).astype(np.float32)
    tree = Tree.grow(points, np.ones(width, np.float32), min(n_cells, n_rows), seed=0)
    assert np.ptp(list(map(len, cells_of(tree)))) <= 1
    assert [sorted(rows) for _, rows in tree.route(points)] == list(map(sorted, cells_of(tree)))


@pytest.mark.parametrize("family", ["rbf", "exponential", "laplacian"])
def test_predictions_match_a_naive_ridge_in_each_cell(family):
    X, y = blobs(600, n_features=7, gap=0.7)
    X[:, 5], X[:, 6] = 3.0, X[:, 0] > 2  # constant, and constant in most cells
    new = blobs(20, n_features=7, seed=1)[0]
    expansion = solve(LocalSolver(2, 300), KERNELS[family].with_sigma(3.0), X, y).expansion
    sums, totals = np.zeros((20, 3)), np.zeros((20, 1))
    for ridges in expansion.trees:
        for cell, rows in ridges.tree.route(new.astype(np.float32)):
            own = cells_of(ridges.tree)[cell]
            K, across = (naive.gram(Z, X[own], 3.0, family) for Z in (X[own], new[rows]))
            coefficients, intercept = naive.ridge(K, np.eye(3)[y[own]], 0.3)
            votes = (across**4).sum(axis=1, keepdims=True) ** 3
            sums[rows] += votes * (across @ coefficients + intercept)
            totals[rows] += votes
    np.testing.assert_allclose(expansion(new), sums / totals, atol=2e-4)


def test_held_out_scores_equal_refits_without_the_rows_group():
    (X, y), groups = blobs(120, gap=0.7), np.arange(120) % 25
    solution = solve(LocalSolver(3, 45), RBF(2.0), X, y, groups)
    sums, totals = np.zeros((120, 3)), np.zeros((120, 1))
    for rows in (rows for ridges in solution.expansion.trees for rows in cells_of(ridges.tree)):
        K, units = naive.gram(X[rows], X[rows], 2.0), groups[rows]
        votes = (K**4 * (units[:, None] != units)).sum(axis=1, keepdims=True) ** 3
        sums[rows] += votes * naive.refits(K, np.eye(3)[y[rows]], 0.3, units)
        totals[rows] += votes
    np.testing.assert_allclose(solution.held_out, sums / totals, atol=1e-4)


def test_a_cell_of_one_group_says_nothing_about_it():
    X, y, groups = subjects(4, 50)
    assert roc_auc_score(y, solve(LocalSolver(3, 10), RBF(), X, y, groups).held_out[:, 1]) < 0.6


def test_a_row_that_taught_the_scales_is_held_out_only_by_the_trees_of_its_fold():
    scales = np.outer([1e-4, 1.0, 1.0], np.ones(4))
    solver = LocalSolver(3, 90, fold_scales=scales, taught_scales=np.ones(90, bool))
    knows_nothing = np.ptp(solve(solver, RBF(2.0), *blobs(90)).held_out, axis=1) < 0.05
    np.testing.assert_array_equal(knows_nothing, np.arange(90) % 3 == 0)


def test_the_gradient_of_one_tree_matches_finite_differences():
    expansion = solve(LocalSolver(1, 50), RBF(2.0), *blobs(100, gap=0.7)).expansion
    points, steps = np.array([[1.0, -1.0, 0.5, 2.0], [-1.0, 1.0, -0.5, -2.0]]), 1e-2 * np.eye(4)
    change = np.array([expansion(point + steps) - expansion(point - steps) for point in points])
    np.testing.assert_allclose(expansion.gradients(points), change / 2e-2, atol=1e-3)


def test_cells_that_point_outside_the_rows_are_refused():
    expansion = solve(LocalSolver(1, 10), RBF(), *blobs(30)).expansion
    with pytest.raises(ValueError, match="cells are broken"):
        replace(expansion, centres=expansion.centres[:-1])


def test_a_cell_of_tight_clusters_far_apart_is_solved():
    X = np.random.default_rng(0).normal(size=(300, 3))
    targets = np.eye(2)[(X[:, 0] > 0).astype(int)]
    X[:, 1] += 1000 * (np.arange(300) % 3)
    found = LocalSolver(1, 300, 0).solve(RBF(2.0), X, targets, 1e-3, Folds.of_single_rows(300))
    assert np.mean(found.held_out.argmax(axis=1) == targets.argmax(axis=1)) > 0.9
