"""`device="cuda"`, on a pretend card, against NumPy."""

import pickle
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import dask.array
import numpy as np
import pytest
from hypothesis import given, settings, strategies

import ksda
from ksda import KDA, KNDA, KSDA
from ksda.auto import policy
from ksda.core import devices
from ksda.core.kernel import KERNELS
from ksda.core.rows import Folds
from ksda.core.solvers.nystrom import NystromSolver
from ksda.core.solvers.ridge import ExactSolver
from tests import naive
from tests.commands import error_from, output_of, table_from, write
from tests.data.test_photographs import Y, images, save_network

torch = pytest.importorskip("torch", reason='needs the "gpu" extra')
pytest.importorskip("array_api_compat", reason='needs the "gpu" extra')
from tests.card import pretend_cards  # noqa: E402

FIXED = {"sigma": 2.0, "alpha": 0.1, "feature_scaling": "standard"}


def rings(n_rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 5))
    return X, np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5])


X, y = rings(150)
X_NEW, Y_NEW = rings(300, seed=1)


@pytest.fixture
def cards(monkeypatch):
    monkeypatch.setattr(devices, "PANEL", 32)  # so that small matrices have several panels
    with pretend_cards() as found:
        yield found


def test_the_pretend_card_refuses_what_a_real_one_would(cards):
    here = torch.ones(3)
    there = here.to("cuda:0")
    assert (str(there[1:].device), str(here.device)) == ("cuda:0", "cpu")
    assert (there + there).cpu().numpy().tolist() == [2, 2, 2]
    for mistake in (
        lambda: there + here,
        lambda: there * np.ones(3),
        lambda: np.ones(3) @ there,
        lambda: np.sqrt(there.exp()),
        lambda: there.numpy(),
        lambda: there + torch.zeros(3, device="cuda:1"),
    ):
        with pytest.raises(TypeError):
            mistake()


# --- The solvers ---


@settings(max_examples=15, deadline=None, derandomize=True)
@given(strategies.integers(1, 40), strategies.integers(1, 20))
def test_the_triangular_routines_follow_their_formulas(size, panel):
    random = np.random.default_rng(size)
    root, vectors = random.normal(size=(2, size, size))
    matrix = root @ root.T + np.eye(size)
    factor, weights = np.linalg.cholesky(matrix), random.random(size)
    with pretend_cards(), patch.multiple(devices, PANEL=panel, _STRIP=panel):
        card = devices.open_device("cuda")
        lower, inverse = card.put(np.tril(root @ root.T)), card.put(np.tril(matrix))
        card.cholesky(lower, 1.0)
        card.invert_cholesky(inverse)
        square = np.tril(card.get(card.lower_square(lower, weights)))
        for found, expected in (
            (card.get(lower), factor),
            (card.get(inverse), np.linalg.inv(factor)),
            (square, np.tril(factor.T * weights @ factor)),
            (card.divide(lower, vectors) @ factor.T, vectors),
            (card.divide(lower, vectors, transposed=True) @ factor, vectors),
            (card.multiply_by_square(inverse, vectors) @ matrix, vectors),
        ):
            np.testing.assert_allclose(found, expected, atol=1e-9)
        with pytest.raises(np.linalg.LinAlgError):
            card.cholesky(card.put(-matrix))


SOLVERS = {
    "exact": (ExactSolver(), 1e-9),
    "exact in float32": (ExactSolver(may_round=True), 1e-3),
    "direct": (NystromSolver(X[:40].round(1)), 1e-6),
    "iterative": (NystromSolver(X[:40].round(1), is_iterative=True), 1e-6),
    "iterative in float32": (NystromSolver(X[:40].round(1), None, True, np.float32, True), 1e-2),
}


@pytest.mark.parametrize("name", ["rbf", "exponential", "laplacian", "hamming", "linear"])
@pytest.mark.parametrize(("solver", "tolerance"), SOLVERS.values(), ids=SOLVERS)
def test_each_solver_agrees_with_numpy(cards, solver, tolerance, name):
    if name == "linear" and isinstance(solver, NystromSolver):  # more would be dependent
        solver = replace(solver, centres=solver.centres[:5])
    rows, card = np.arange(len(X)), devices.open_device("cuda")
    units = np.maximum(rows // 3, rows - 60)  # in threes, and then alone
    folds = Folds(units, units % 3, 0.5 + rows % 4 / 3, rows)
    problem = KERNELS[name].with_sigma(1.5), X.round(1), np.eye(3)[y], 0.3, folds
    expected, found = solver.solve(*problem), replace(solver, device=card).solve(*problem)
    np.testing.assert_allclose(found.fitted, expected.fitted, atol=tolerance)
    np.testing.assert_allclose(found.held_out, expected.held_out, atol=tolerance)
    for expansion in (found.expansion, found.expansion.on(card)):
        np.testing.assert_allclose(expansion(X_NEW), expected.expansion(X_NEW), atol=tolerance)


# --- The estimators ---


@pytest.mark.parametrize(
    "model",
    [
        KSDA(),
        KSDA(criterion="homoscedastic"),
        KDA(n_landmarks=40, n_jobs=2),
        KDA(kernel=lambda A, B: naive.gram(A, B, 2.0)),
        KDA(kernel="precomputed"),
        KNDA(**FIXED),
    ],
    ids=["default", "criterion", "landmarks", "callable", "precomputed", "KNDA"],
)
def test_a_fit_on_a_card_gives_the_processors_model(cards, model):
    old, new = X, X_NEW[::-1]
    if model.kernel == "precomputed":
        old, new = naive.gram(old, X, 2.0), naive.gram(new, X, 2.0)
    expected = model.fit(old, y).predict_proba(new), model.held_out_embedding_
    assert not cards.used
    found = model.set_params(device="cuda:1").fit(old, y).predict_proba(new)
    assert cards.used == {"cuda:1"}
    np.testing.assert_allclose(found, expected[0], atol=1e-5)
    np.testing.assert_allclose(model.held_out_embedding_, expected[1], atol=1e-5)


def test_a_model_answers_on_the_device_that_it_was_last_given(cards):
    model = KDA(**FIXED).fit(X, y)
    expected = model.explain(X_NEW[:3])
    np.testing.assert_allclose(model.set_params(device="cuda").explain(X_NEW[:3]), expected)
    cards.used.clear()
    model.set_params(device="cpu").predict(X_NEW)
    assert not cards.used
    with patch.object(devices.Card, "multiply", return_value=np.zeros((1, 2))) as multiply:
        model.set_params(device="cuda").transform(X_NEW[:1])
    assert multiply.called


def test_a_model_from_a_card_opens_without_torch(tmp_path):
    with pretend_cards():
        model = KDA(device="cuda", **FIXED).fit(X, y)
        expected = model.transform(X_NEW)
        ksda.save(model, tmp_path / "model.ksda")
        (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    assert model.device == "cuda"
    np.savez(tmp_path / "rows.npz", X=X_NEW, expected=expected)
    program = """
import pickle, sys, ksda, numpy as np
rows = np.load("rows.npz")
for model in ksda.load("model.ksda"), pickle.load(open("model.pkl", "rb")):
    assert model.device == "cpu"
    np.testing.assert_allclose(model.transform(rows["X"]), rows["expected"], atol=1e-9)
assert not {"torch", "array_api_compat"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("is_convolutional", [False, True])
def test_an_embedding_runs_on_the_card(tmp_path, is_convolutional):
    folder = save_network(tmp_path, is_convolutional=is_convolutional)
    model = KDA(effort="quick", embedding=folder).fit(images(), Y)
    expected, network = model.transform(images(1)), sys.modules["ksda.data.steps.pictures"]
    network._copy_on.cache_clear()
    with pretend_cards():
        moved = model.set_params(device="cuda:1").transform(images(1))
        assert network._copy_on.cache_info().currsize == 1
        fitted = model.fit(images(), Y).transform(images(1))
        assert network._copy_on.cache_info().hits == 2
    loaded = pickle.loads(pickle.dumps(model)).transform(images(1))
    for found in (moved, fitted, loaded):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_commands_take_a_device(cards, tmp_path):
    data, model = write(tmp_path / "rings.csv", X, label=y), tmp_path / "model.ksda"
    output_of("fit", data, "--effort", "quick", "--device", "cuda", "-o", model)
    assert cards.used == {"cuda:0"}
    expected = table_from("predict", model, data)["prediction"]
    assert table_from("predict", model, data, "--device", "cuda:1")["prediction"].equals(expected)
    assert cards.used == {"cuda:0", "cuda:1"}
    assert "no card 'cuda:2'" in error_from("transform", model, data, "--device", "cuda:2")
    ksda.save(ksda.RDA().fit(X, y), model)
    assert "takes no --device" in error_from("predict", model, data, "--device", "cuda")


def test_the_benchmark_runs(cards, capsys):
    from benchmarks import gpu

    gpu.main([".", "--sets", "mixture", "--rows", "60", "--alone"])
    assert "KSDA on cuda, nystrom" in capsys.readouterr().out
    assert cards.used


# --- The budget ---


@pytest.fixture
def small_limits(monkeypatch):
    """So that a thousand rows are many."""
    limits = {"EXACT_ROWS": 500, "FEW_ROWS": 400, "TUNING_ROWS": (200, 200, 300)}
    limits |= {"LANDMARKS": (50, 100, 200), "CARD_LANDMARKS": 400, "FIRST_LANDMARKS": 50}
    for name, value in (limits | {"CHEAP_DIRECT_PASS": 0, "LOCAL_ROWS": (500, 500)}).items():
        monkeypatch.setattr(policy, name, value)
    for module in ("core.devices", "auto.routes", "auto.nystrom_route"):
        monkeypatch.setattr(f"ksda.{module}.PANEL", 64)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("groups", [None, np.arange(1200) % 3])
def test_a_cards_memory_buys_the_exact_solver_or_more_landmarks_and_is_not_exceeded(groups):
    many, model = rings(1200), KDA(n_jobs=2, **FIXED)
    landmarks = [model.fit(*many, groups).n_landmarks_]
    for memory in (2e6, 10e6, 50e6):
        with pretend_cards(memory) as cards:
            model.set_params(device="cuda").fit(*many, groups)
            assert 0.2 * memory < cards.peak < 0.75 * memory
            assert model.score(X_NEW, Y_NEW) > 0.85
        landmarks.append(model.n_landmarks_)
    assert landmarks[0] == 200
    assert landmarks[1] < landmarks[2] == 400
    assert (landmarks[3], model.solver_) == (1200, "exact")


@pytest.mark.usefixtures("small_limits")
def test_beside_local_members_a_card_solves_the_global_one_exactly():
    many = np.random.default_rng(0).normal(size=(1000, 20))
    labels = (many**2).sum(axis=1) > 19.3
    with pretend_cards() as cards:
        model = KDA(device="cuda").fit(many, labels)
    assert model.solver_ == "local"
    assert cards.peak > 4 * len(many) ** 2


def test_a_card_keeps_room_for_features_that_are_yet_to_be_found():
    curves = np.random.default_rng(0).normal(size=(len(y), 40)).cumsum(axis=1)
    model = KDA(device="cuda", effort="quick")
    with pretend_cards(4e6), pytest.raises(ValueError, match="on the card"):
        model.fit(curves, y)
    with pretend_cards(4e6):
        assert model.set_params(structure="table").fit(curves, y).solver_ == "exact"


# --- Errors ---


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:01", "CUDA", 0, None])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda' or"):
        KDA(device=device).fit(X, y)


@pytest.mark.parametrize("module", ["torch", "array_api_compat.torch"])
def test_a_missing_library_gets_the_command_that_installs_it(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=r'pip install ".\[gpu\]"'):
        KDA(device="cuda").fit(X, y)


def test_a_missing_card_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs a graphics card, but torch"):
        KDA(device="cuda").fit(X, y)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ({"free": 0}, "cuda:0 cannot be used: CUDA out of memory"),
        ({"free": 3e6}, "cuda:0 is out of memory"),
        ({"memory": 4e6}, "on the card, whose budget is 3.0 MB"),
    ],
)
def test_a_full_or_small_card_stops_the_fit(card, message):
    with pretend_cards(**card), pytest.raises(ValueError, match=message):
        KDA(device="cuda", solver="exact", **FIXED).fit(*rings(700))


def test_a_card_that_rounds_its_products_is_refused(cards):
    rounding = torch.autocast("cpu", torch.bfloat16)
    with rounding, pytest.raises(ValueError, match="round float32 products"):
        KDA(device="cuda").fit(X, y)


def test_dask_and_a_card_do_not_go_together(cards):
    model, lazy = KDA(device="cuda", **FIXED), dask.array.from_array(X)
    with pytest.raises(ValueError, match="not on Dask"):
        model.fit(lazy, y)
    with pytest.raises(ValueError, match="not on Dask"):
        model.fit(X, y).predict(lazy)
