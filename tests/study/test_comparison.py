import os

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.cross_decomposition import PLSRegression
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ksda import KDA, LPP, compare, rank
from ksda.study.baselines import make_method
from ksda.study.comparison import run_jobs
from ksda.study.folds import fit_with_groups
from tests.samples import blobs, subjects

DATA = {"easy": blobs(gap=3), "hard": blobs(91, gap=0.6)}
SCORES = ["dataset", "method", "fold", "accuracy", "balanced_accuracy"]


class Interruptible(GaussianNB):
    n_fits, stop_at = 0, None

    def fit(self, X, y):
        if Interruptible.n_fits == Interruptible.stop_at:
            raise KeyboardInterrupt
        Interruptible.n_fits += 1
        return super().fit(X, y)


def test_scores_match_scikit_learns_and_can_be_ranked():
    results = compare({"bayes": GaussianNB(), "guess": DummyClassifier()}, DATA, cv=3)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    expected = cross_validate(GaussianNB(), *DATA["hard"], cv=folds, scoring=SCORES[3:])
    ours = results.query("dataset == 'hard' and method == 'bayes'")
    assert len(results) == 12
    for score in SCORES[3:]:
        np.testing.assert_allclose(ours[score], expected[f"test_{score}"])
    assert rank(results).mean_ranks.to_dict() == {"bayes": 1, "guess": 2}


def test_groups_reach_the_folds_and_the_tuning():
    X, y, groups = subjects()
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=GroupKFold(2))
    results = compare({"search": search}, {"subjects": (pd.DataFrame(X), y, groups)})
    assert results.accuracy.mean() < 0.75
    piped = fit_with_groups(make_pipeline(StandardScaler(), KDA()), X, y, groups)[-1]
    direct = KDA().fit(StandardScaler().fit_transform(X), y, groups)
    np.testing.assert_allclose(piped.held_out_embedding_, direct.held_out_embedding_)


def test_a_failure_is_recorded_and_the_rest_kept():
    with pytest.warns(UserWarning, match="bad failed on"):
        results = compare({"bad": KDA(sigma=-1), "good": GaussianNB()}, DATA, cv=2)
    assert results.query("method == 'bad'").error.str.contains("sigma must be").all()
    assert results.query("method == 'good'").accuracy.notna().all()
    with pytest.raises(ValueError, match="'bad' on 'easy' is missing"):
        rank(results)


def test_a_dead_worker_loses_only_its_own_job():
    outcomes = run_jobs(
        {"a": lambda: {"n": 1}, "dies": lambda: os._exit(1), "b": lambda: {"n": 2}}, 2
    )
    assert (outcomes["a"], outcomes["b"]) == ({"n": 1}, {"n": 2})
    assert "died" in outcomes["dies"]["error"]


def test_an_interrupted_run_resumes_but_changed_input_is_not_confused(tmp_path, monkeypatch):
    path, models = tmp_path / "memory", {"bayes": Interruptible()}
    monkeypatch.setattr(Interruptible, "n_fits", 0)
    monkeypatch.setattr(Interruptible, "stop_at", 7)
    with pytest.raises(KeyboardInterrupt):
        compare(models, DATA, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-9])
    Interruptible.stop_at = None
    resumed = compare(models, DATA, checkpoint=path)
    assert Interruptible.n_fits == 7 + 4
    pd.testing.assert_frame_equal(resumed[SCORES], compare({"bayes": GaussianNB()}, DATA)[SCORES])
    compare(models, {"easy": DATA["hard"]}, checkpoint=path)
    compare({"bayes": Interruptible(var_smoothing=1.0)}, {"easy": DATA["easy"]}, checkpoint=path)
    assert Interruptible.n_fits == 21


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        compare({"bayes": GaussianNB()}, DATA, checkpoint=path)
    assert path.read_text() == "mine"


def test_processes_and_a_dask_cluster_give_the_same_scores():
    from distributed import Client

    models = {"kda": KDA(criterion="homoscedastic")}
    expected = compare(models, DATA, cv=2)[SCORES]
    pd.testing.assert_frame_equal(compare(models, DATA, cv=2, n_jobs=2)[SCORES], expected)
    with (
        Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"),
        parallel_config("dask"),
    ):
        pd.testing.assert_frame_equal(compare(models, DATA, cv=2, n_jobs=-1)[SCORES], expected)


@pytest.mark.parametrize(
    ("estimators", "datasets", "options", "message"),
    [
        ([KDA()], DATA, {}, "dictionary by name"),
        ({"lpp": LPP()}, DATA, {}, "'lpp' must be a classifier"),
        ({"kda": KDA()}, {"short": (np.eye(4), [0, 1])}, {}, "Data set 'short'"),
        ({"kda": KDA()}, DATA, {"cv": 1}, "cv must be"),
    ],
)
def test_mistakes_are_named(estimators, datasets, options, message):
    with pytest.raises(ValueError, match=message):
        compare(estimators, datasets, **options)


def test_scaled_totals_are_said_to_be_undone_by_normalize():
    random, y = np.random.default_rng(0), np.arange(40) % 2
    counts = random.poisson(random.lognormal(4, 1, 60) * (1 + y[:, None]))
    with pytest.warns(UserWarning, match="Data set 'counts'") as caught:
        compare({"bayes": GaussianNB()}, {"counts": (counts, y)}, cv=2)
    advice = [str(each.message).rpartition(". Give ")[2] for each in caught]
    assert advice == ['normalize="none" to undo this.'] * 3


def test_copies_stay_in_one_fold():
    X, y = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) % 2
    results = compare(
        {"1-NN": KNeighborsClassifier(1)}, {"tripled": (np.tile(X, (3, 1)), np.tile(y, 3))}
    )
    assert results.accuracy.mean() < 0.7


def test_baselines_work_when_transformers_return_frames():
    models = {name: make_method(name) for name in ("lda", "pca", "nda")}
    expected = compare(models, {"easy": DATA["easy"]}, cv=2)[SCORES]
    with config_context(transform_output="pandas"):
        found = compare(models, {"easy": DATA["easy"]}, cv=2)[SCORES]
    pd.testing.assert_frame_equal(found, expected)


def test_plsda_is_scikit_learns_pls_with_the_components_that_it_chose():
    (X, y), (X_new, _) = blobs(n_features=30, gap=0.4), blobs(n_features=30, gap=0.4, seed=1)
    model = make_method("plsda").fit(X, y)
    twin = PLSRegression(model.n_components_, scale=False).fit(X, np.eye(3)[y])
    np.testing.assert_array_equal(model.predict(X_new), twin.predict(X_new).argmax(axis=1))
    assert 1 < model.n_components_ < 25
