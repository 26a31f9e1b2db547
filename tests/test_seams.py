"""A new kernel, solver, representation, step or file format is one file, and a line in a table."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest

from ksda import KSDA, load, read, save
from ksda.auto import policy
from ksda.auto.fit import SOLVERS
from ksda.auto.routes import whole_routes
from ksda.core.kernel import KERNELS, RadialKernel
from ksda.core.representations.base import Representation
from ksda.core.solvers.base import KernelExpansion, Solution, Solver
from ksda.data.schema import PREPARING
from ksda.data.steps import Step
from ksda.io.layout import table_of
from ksda.io.opening import READERS
from ksda.persistence.document import KINDS
from tests import naive
from tests.samples import blobs


class NaiveSolver(Solver):
    def solve(self, kernel, features, targets, alpha, folds):
        points = features[:]
        K = kernel(points, points)
        expansion = KernelExpansion(kernel, points, *naive.ridge(K, targets, alpha))
        held_out = naive.refits(K, targets, alpha, folds.units)
        held_out += (targets - targets.mean(axis=0)) / (len(K) - 1)
        return Solution(expansion, expansion(points), held_out)


def test_a_toy_solver_plugs_in(monkeypatch):
    monkeypatch.setitem(SOLVERS, "naive", partial(whole_routes, "naive", NaiveSolver()))
    X, y = blobs(60, gap=1)
    toy, exact = (KSDA(solver=s, feature_scaling="standard").fit(X, y) for s in ("naive", "exact"))
    assert toy.solver_ == "naive"
    np.testing.assert_allclose(toy.predict_proba(X), exact.predict_proba(X), atol=1e-5)


class Chebyshev(RadialKernel):
    """On one column, the largest difference is the same as the sum of the differences."""

    name = "chebyshev"

    def pairwise(self, rows, centres):
        return naive.cdist(rows, centres, "chebyshev")


@pytest.mark.parametrize("settings", [{}, {"criterion": "homoscedastic"}, {"n_landmarks": 20}])
def test_a_toy_kernel_plugs_in_and_is_saved(settings, monkeypatch, tmp_path):
    monkeypatch.setitem(KERNELS, "chebyshev", Chebyshev())
    monkeypatch.setitem(KINDS, "Chebyshev", (Chebyshev, "sigma"))
    X, y = blobs(60, n_features=1)
    toy, known = (KSDA(kernel=name, **settings).fit(X, y) for name in ("chebyshev", "laplacian"))
    save(toy, tmp_path / "model")
    assert load(tmp_path / "model").kernel_ == "chebyshev"
    found = load(tmp_path / "model").predict_proba(X)
    np.testing.assert_allclose(found, known.predict_proba(X), atol=1e-4)


@dataclass(frozen=True, eq=False)
class Waves(Representation):
    frequency: float

    def __call__(self, X):
        return np.column_stack([np.sin(self.frequency * X), np.cos(self.frequency * X)])


def test_a_toy_representation_plugs_in_and_is_saved(monkeypatch, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.sin(200 * X[:, 0]) > 0
    assert KSDA().fit(X[:200], y[:200]).score(X[200:], y[200:]) < 0.7
    monkeypatch.setattr(
        policy, "RECIPES", [policy.Recipe("waves", "table", lambda *_: Waves(200.0))]
    )
    monkeypatch.setitem(KINDS, "Waves", (Waves, "frequency"))
    for solver in ("exact", "nystrom"):
        landmarks = {"n_landmarks": 50} if solver == "nystrom" else {}
        save(KSDA(solver=solver, **landmarks).fit(X[:200], y[:200]), tmp_path / "model")
        assert load(tmp_path / "model").score(X[200:], y[200:]) > 0.9
        assert load(tmp_path / "model").feature_importances_[0] > 0.8


@dataclass(frozen=True, eq=False)
class Magnitudes(Step):
    centre: float

    @classmethod
    def fit(cls, rows, training):
        step = cls(float(np.median(rows)))
        return step, step(rows, training)

    def __call__(self, rows, context):
        return np.abs(rows - self.centre)


def test_a_toy_step_plugs_in_and_is_saved(monkeypatch, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y, linear = np.abs(X[:, 0]) > 0.7, KSDA(kernel="linear", n_subclasses=1)
    assert linear.fit(X, y).score(X, y) < 0.7
    monkeypatch.setattr("ksda.data.schema.PREPARING", [*PREPARING, Magnitudes])
    monkeypatch.setitem(KINDS, "Magnitudes", (Magnitudes, "centre"))
    save(linear.fit(X, y), tmp_path / "model")
    assert load(tmp_path / "model").score(X, y) > 0.9
    assert load(tmp_path / "model").feature_importances_[0] > 0.8


def test_a_toy_file_format_plugs_in(monkeypatch, tmp_path):
    def open_json(path, layout):
        return table_of(path, layout, pd.read_json(path))

    monkeypatch.setitem(READERS, ".json", open_json)
    pd.DataFrame({"a": [0.5, 1.5, 2.5], "kind": list("xyx")}).to_json(tmp_path / "rows.json")
    data = read(tmp_path / "rows.json")
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == ([[0.5], [1.5], [2.5]], list("xyx"))
