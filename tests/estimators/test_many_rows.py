import _thread
import re
import signal
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import recall_score, roc_auc_score

from ksda import KDA, KSDA
from ksda.auto import policy
from tests.samples import blobs, bursts, subjects, xor


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def few_tuning_rows(monkeypatch):
    monkeypatch.setattr(policy, "TUNING_ROWS", (200, 300, 400))


@pytest.fixture
def small_cells(monkeypatch):
    """A cell costs the cube of its rows."""
    monkeypatch.setattr(policy, "CELL_ROWS", 300)


@pytest.mark.usefixtures("few_tuning_rows", "small_cells")
@pytest.mark.parametrize(("asked", "solver"), [("auto", "local"), ("nystrom", "nystrom")])
def test_many_rows_switch_solver_and_keep_every_feature(asked, solver, monkeypatch):
    if solver == "nystrom":
        monkeypatch.setattr(policy, "LANDMARKS", (100, 600, 600))
    X, y = xor(12_000, n_noise=4)
    X_test, y_test = xor(3000, n_noise=4, seed=1)
    model = KSDA(solver=asked, max_memory="300MB").fit(X, y)
    accuracy = model.score(X_test, y_test)
    assert (model.solver_, accuracy > 0.98) == (solver, True)
    assert model.predict_proba(X_test).max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)
    assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 1}
    assert np.mean(model.novelty_score(X_test) > model.novelty_threshold_) < 0.1
    assert np.corrcoef(model.held_out_embedding_[:, 0], model.transform(X)[:, 0])[0, 1] > 0.98
    assert model.transform(X)[:, 0].std() == pytest.approx(1, abs=0.03)


def test_asking_for_every_row_as_a_landmark_runs_the_exact_solver():
    model = KSDA(solver="nystrom", n_landmarks=200).fit(*blobs(200))
    assert (model.solver_, model.n_landmarks_) == ("exact", 200)


@pytest.mark.parametrize(
    ("criterion", "h"), [("homoscedastic", 1), ("homoscedastic", 3), ("auto", 1)]
)
def test_all_rows_but_one_as_landmarks_nearly_equal_the_exact_fit(criterion, h):
    X, y = blobs(200, gap=0.8)
    model = KSDA(criterion=criterion, sigma=4.0, alpha=0.1, n_subclasses=h, feature_scaling="none")
    exact, nearly = clone(model).fit(X, y), model.set_params(n_landmarks=199).fit(X, y)
    assert (nearly.solver_, nearly.n_landmarks_) == ("nystrom", 199)
    np.testing.assert_allclose(nearly.transform(X), exact.transform(X), atol=1e-4)


def test_the_iterative_route_agrees_with_the_direct_one(iterate_beyond):
    X, y = blobs(4000, n_features=10, gap=0.6)
    model = KDA(criterion="homoscedastic", n_landmarks=600)
    direct = model.fit(X, y).predict_proba(X)
    iterate_beyond(100)
    assert 0 < np.abs(model.fit(X, y).predict_proba(X) - direct).mean() < 0.01


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_subclasses": 2, "classifier": "nearest_mean"},
        {"classifier": "nearest_neighbor", "priors": "uniform"},
        {"kernel": "linear", "classifier": "linear_svm", "n_components": 2},
        {"kernel": lambda A, B: (1 + A @ B.T / 50) ** 2},
        {"feature_scaling": "learned", "kernel": "exponential"},
    ],
)
def test_other_settings_work_with_landmarks(parameters):
    X, y = blobs(600, gap=5)
    model = KSDA(n_landmarks=50, **parameters).fit(X, y)
    assert model.score(*blobs(gap=5, seed=1)) > 0.95
    np.testing.assert_array_equal(
        np.repeat(range(3), model.n_subclasses_)[model.subclass_labels_], y
    )


def test_a_rare_class_keeps_its_landmarks():
    X, y = blobs(20_000, n_classes=2, gap=1)
    X[:40], y[:40] = X[:40] / 5 + [6, -6, 6, 0], 2
    model = KDA(criterion="homoscedastic", n_landmarks=40).fit(X[20:], y[20:])
    assert recall_score(y, model.predict(X), average=None)[2] > 0.9


@pytest.mark.usefixtures("few_tuning_rows")
def test_row_order_changes_no_score_with_landmarks():
    X, y = blobs(9000, gap=0.7)
    first, second = (KDA(n_landmarks=100).fit(X[::step], y[::step]) for step in (1, -1))
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-5)


@pytest.mark.usefixtures("few_tuning_rows")
def test_groups_are_held_out_with_landmarks():
    X, y, groups = subjects(60, 60)
    model = KDA(n_landmarks=200).fit(X, y, groups.astype(str))
    assert roc_auc_score(y, model.held_out_embedding_[:, 0]) < 0.75
    assert roc_auc_score(y, model.fit(X, y).held_out_embedding_[:, 0]) > 0.99


def test_learned_scales_do_not_make_noise_look_predictable():
    X, y = np.random.default_rng(0).normal(size=(400, 500)), np.arange(400) % 2
    model = KDA(n_landmarks=200, feature_scaling="learned").fit(X, y)
    assert roc_auc_score(y, model.held_out_embedding_[:, 0]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.usefixtures("few_tuning_rows", "small_cells")
@pytest.mark.parametrize("solver", ["local", "nystrom"])
def test_coarse_features_keep_their_label_frequencies(solver, monkeypatch):
    monkeypatch.setattr(policy, "LANDMARKS", (100, 500, 500))
    random = np.random.default_rng(0)
    cells, chances = random.integers(6, size=12_000), np.array([0.1, 0.9, 0.3, 0.7, 0.2, 0.8])
    model = KDA(solver=solver).fit(np.eye(6)[cells], random.random(12_000) < chances[cells])
    np.testing.assert_allclose(model.predict_proba(np.eye(6))[:, 1], chances, atol=0.05)


def test_a_memory_mapped_file_is_never_copied_whole(tmp_path):
    X, y = blobs(80_000, n_features=250, gap=0.5)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = KDA(n_landmarks=60, max_memory="60MB")
    assert peak_bytes(lambda: model.fit(mapped, y).predict(mapped)) < 60e6 < mapped.nbytes
    assert model.score(mapped, y) > 0.99


@pytest.mark.parametrize(
    ("shape", "parameters", "solver"),
    [
        ((700, 3, 5), {"max_memory": 90e6}, "exact"),
        ((300, 20, 900), {"max_memory": 90e6}, "exact"),
        ((2600, 3, 5), {"max_memory": 140e6, "criterion": "homoscedastic"}, "exact"),
        ((300_000, 2, 3), {"max_memory": 90e6, "n_landmarks": 50, "n_subclasses": 10}, "nystrom"),
        ((4000, 300, 9), {"max_memory": 200e6, "n_landmarks": 100}, "nystrom"),
        ((5000, 6, 120), {"max_memory": 220e6}, "local"),
        ((3000, 8, 40), {"max_memory": 30e6}, "nystrom"),
        ((12_000, 3, 30), {"max_memory": 300e6, "n_landmarks": 3000, "alpha": 1.0}, "nystrom"),
    ],
)
def test_a_fit_stays_within_its_budget(shape, parameters, solver):
    X, y = blobs(*shape, gap=0.5)
    model = KSDA(n_jobs=2, **parameters)
    assert peak_bytes(lambda: model.fit(X, y)) < parameters["max_memory"]
    assert model.solver_ == solver


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [
        ({"solver": "exact", "max_memory": "1GB"}, r"needs about 4\d\.\d GB.*1\.0 GB.*'nystrom'"),
        ({"n_landmarks": 30_000, "max_memory": "1GB"}, "GB.*lower n_landmarks"),
        ({"max_memory": "1MB"}, "needs about .* MB.*Raise max_memory"),
    ],
)
def test_a_job_beyond_its_budget_is_refused_before_allocating(parameters, advice):
    X, y = blobs(50_000)

    def refuse():
        with pytest.raises(MemoryError, match=advice):
            KSDA(**parameters).fit(X, y)

    assert peak_bytes(refuse) < 5e6


def test_a_bad_value_deep_in_the_rows_is_located():
    X, y = blobs(30_000)
    X[25_001, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 25001, column 3"):
        KDA().fit(X, y)


@pytest.mark.usefixtures("few_tuning_rows")
def test_an_interrupt_stops_a_pass_within_a_few_blocks(request):
    # A job that a shell started in the background ignores interrupts.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    X, y = blobs(200_000)
    blocks_seen = []

    def kernel(rows, centres):
        if len(rows) == 1024 and len(centres) == 20:
            blocks_seen.append(None)
            if len(blocks_seen) == 3:
                _thread.interrupt_main()
        return rows @ centres.T

    model = KDA(kernel=kernel, n_landmarks=20, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(blocks_seen) < 60
    assert not hasattr(model, "n_features_in_")


def test_one_heavily_repeated_row_spoils_no_probabilities():
    (X, y), (X_test, y_test) = blobs(12_000, gap=1), blobs(3000, gap=1, seed=1)
    clean = KDA(n_landmarks=200).fit(X[:2400], y[:2400]).score(X_test, y_test)
    X[2400:], y[2400:] = X[0], y[0]
    model = KDA(n_landmarks=200).fit(X, y)
    assert model.score(X_test, y_test) > clean - 0.045
    assert model.predict_proba(X_test).max(axis=1).mean() == pytest.approx(clean, abs=0.04)


def test_a_frame_of_mixed_types_is_converted_block_by_block():
    X, y = blobs(60_000, n_features=100, gap=0.6)
    frame = pd.DataFrame(X.astype(np.float32)).add_prefix("x").assign(count=np.arange(len(X)) % 5)
    model = KDA(n_landmarks=40, max_memory="40MB")
    KDA(n_landmarks=40).fit(frame[:300], y[:300])  # loads the compiler, which is not the fit's cost
    assert peak_bytes(lambda: model.fit(frame, y)) < 40e6 < X.nbytes
    assert model.score(frame, y) > 0.99


def test_a_float32_solve_that_does_not_settle_is_redone_in_float64(monkeypatch, iterate_beyond):
    iterate_beyond(50, most=100)
    monkeypatch.setattr("ksda.core.solvers.nystrom.float32_is_safe", lambda *_: True)
    monkeypatch.setattr("ksda.core.solvers.nystrom._MOST_FLOAT32_STEPS", 0)
    X, y = blobs(400, gap=5)
    model = KSDA(solver="nystrom", criterion="homoscedastic").fit(X, y)
    assert model.n_landmarks_ == 50
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("settings", "width", "times", "scale"),
    [
        ({}, 90_000, 4, 1),
        ({"structure": "curve", "effort": "quick"}, 90_000, 4, 3),
        ({"structure": "curve"}, 10_000, 35, 1),
    ],
)
def test_wide_rows_allocate_what_the_manual_says(settings, width, times, scale, monkeypatch):
    """The slowest case runs at a smaller scale, where fixed costs make the bound only harder."""
    monkeypatch.setattr(policy, "FEW_VALUES", policy.FEW_VALUES // scale)
    X, y = blobs(100, n_classes=2, n_features=width // scale, gap=0.05)
    model = KSDA(n_jobs=2, **settings)
    assert peak_bytes(lambda: model.fit(X, y)) < times * X.nbytes


@pytest.mark.parametrize("landmarks", ["auto", 100])
def test_a_fit_on_curves_stays_within_the_least_budget_that_it_accepts(landmarks):
    X, y = bursts(300)
    model = KSDA(
        structure="curve", n_landmarks=landmarks, solver="exact" if landmarks == "auto" else "auto"
    )
    with pytest.raises(MemoryError, match="needs about") as refusal:
        model.set_params(max_memory=1).fit(X, y)
    budget = 1e6 * (float(re.search(r"about ([\d.]+) MB", str(refusal.value))[1]) + 1)
    model.set_params(max_memory=budget).fit(X, y)  # compiles the loops, which is not the fit's cost
    assert peak_bytes(lambda: model.fit(X, y)) < budget


def test_several_members_add_up_with_landmarks(monkeypatch):
    def two(scorer, members, *_, **__):
        return {members[0]: 0.6, members[-1]: 0.4}

    monkeypatch.setattr("ksda.auto.search.Scorer.stack", two)
    X, y = blobs(150, gap=0.8)
    exact, nearly = (KDA(alpha=1.0, n_landmarks=m).fit(X, y) for m in (150, 149))
    assert len(nearly.members_["weight"]) == 2
    for answers in (
        (m.transform(X) for m in (exact, nearly)),
        (m.held_out_embedding_ for m in (exact, nearly)),
    ):
        assert np.corrcoef(*(np.ravel(each) for each in answers))[0, 1] > 0.97


def test_folds_of_unequal_groups_do_not_give_their_labels_away_by_their_means():
    X, y, groups = subjects(7, 40)
    model = KDA(n_landmarks=30, alpha=1e6, kernel="rbf").fit(X, y, groups)
    assert np.abs(model.held_out_embedding_).max() < 10
