"""What `Solver.solve` promises, for every solver."""

from dataclasses import replace

import numpy as np
import pytest

from ksda._utils.workers import Workers
from ksda.core.kernel import RBF
from ksda.core.representations.scalings import ColumnStatistics, LazyFeatures
from ksda.core.rows import Folds
from ksda.core.solvers import nystrom
from ksda.core.solvers.base import Solver
from ksda.core.solvers.cells import LocalSolver
from ksda.core.solvers.means import ClassMeans
from ksda.core.solvers.nystrom import NystromSolver
from ksda.core.solvers.ridge import ExactSolver
from tests import naive
from tests.samples import blobs

(X, y), (X_NEW, _) = blobs(90, gap=0.7), blobs(10, gap=0.7, seed=1)
X.flags.writeable = False
TARGETS, UNITS, KERNEL = np.eye(3)[y], np.arange(90) % 40, RBF(1.5)
WEIGHTS = np.random.default_rng(0).uniform(0.3, 1.7, 90)
FOLDS = Folds(UNITS, UNITS % 3, WEIGHTS, np.arange(90))

# With every row a landmark, or all the rows in one cell, these approximate nothing.
EXACT = {
    "exact": ExactSolver(),
    "exact in float32": ExactSolver(may_round=True),
    "every row a landmark": NystromSolver(X),
    "every row a landmark, iterative": NystromSolver(X, is_iterative=True, keeps_blocks=True),
    "one cell": LocalSolver(n_trees=2, cell_rows=90),
}
SOLVERS = EXACT | {
    "some landmarks": NystromSolver(X[:25]),
    "some landmarks, iterative": NystromSolver(X[:25], is_iterative=True),
    "small cells": LocalSolver(n_trees=3, cell_rows=30),
}
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)


@pytest.fixture(autouse=True)
def iterate_to_the_end(monkeypatch):
    monkeypatch.setattr(nystrom, "TOLERANCE", 1e-14)


def test_no_solver_is_left_out():
    ours = {kind for kind in Solver.__subclasses__() if kind.__module__.startswith("ksda.")}
    # The class means are no regression, and test_means.py holds them to their own formula.
    assert ours == {*map(type, SOLVERS.values()), ClassMeans}


@pytest.mark.parametrize("solver", EXACT.values(), ids=EXACT)
def test_it_minimises_the_weighted_error_plus_the_ridge(solver):
    coefficients, intercept = naive.ridge(naive.gram(X, X, 1.5), TARGETS, 0.3 / WEIGHTS)
    expansion = solver.solve(KERNEL, X, TARGETS, 0.3, FOLDS).expansion
    expected = naive.gram(X_NEW, X, 1.5) @ coefficients + intercept
    np.testing.assert_allclose(expansion(X_NEW), expected, atol=1e-4)


@every_solver
def test_the_expansion_gives_the_fitted_scores_and_can_be_turned(solver):
    solution = solver.solve(KERNEL, X, TARGETS, 0.3, replace(FOLDS, units=np.arange(90)))
    turn = np.arange(6.0).reshape(3, 2)
    expansion, scores = solution.expansion, solution.expansion(X_NEW)
    np.testing.assert_allclose(solution.fitted, expansion(X), atol=1e-4)
    np.testing.assert_allclose(solution.held_out.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(expansion(X_NEW[3:4]), scores[3:4], atol=1e-6)
    np.testing.assert_allclose(expansion.times(turn)(X_NEW), scores @ turn, atol=1e-4)
    assert expansion.gradients(X_NEW).shape == (10, 4, 3)


@every_solver
def test_held_out_scores_do_not_depend_on_the_targets_of_their_own_unit(solver):
    # The two rows swap targets and have one weight, so the mean of all the targets stays.
    unit = next(rows for u in range(10, 40) if np.ptp(y[rows := np.flatnonzero(u == UNITS)]))
    swapped, folds = TARGETS.copy(), replace(FOLDS, weights=np.ones(90))
    swapped[unit] = TARGETS[unit[::-1]]
    before, after = (solver.solve(KERNEL, X, each, 0.3, folds) for each in (TARGETS, swapped))
    np.testing.assert_allclose(after.held_out[unit], before.held_out[unit], atol=1e-4)
    assert np.abs(after.fitted[unit] - before.fitted[unit]).max() > 0.01


@every_solver
def test_neither_threads_nor_features_computed_on_demand_change_the_result(solver):
    lazy = LazyFeatures(ColumnStatistics(X).untouched(), X)
    plain = solver.solve(KERNEL, X, TARGETS, 0.3, FOLDS)
    with Workers(2):
        other = solver.solve(KERNEL, lazy, TARGETS, 0.3, FOLDS)
    np.testing.assert_allclose(other.held_out, plain.held_out, atol=1e-9)


@every_solver
def test_a_matrix_that_is_not_positive_definite_is_refused(solver):
    with pytest.raises(np.linalg.LinAlgError):
        solver.solve(KERNEL, X, TARGETS, -50.0, FOLDS)
