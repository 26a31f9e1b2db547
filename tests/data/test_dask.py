import multiprocessing
import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from scipy.spatial.distance import cdist

from ksda import KDA, KSDA, RDA, SDA
from tests.samples import blobs, bursts, subjects

X, y = blobs(12_000, n_features=6, gap=0.7)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False}
    # Dask's watch over its own processes uses the processor even while they are idle.
    dask_settings = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "5s",
        "distributed.worker.memory.monitor-interval": "5s",
    }
    if "forkserver" in multiprocessing.get_all_start_methods():
        dask_settings["distributed.worker.multiprocessing-method"] = "forkserver"
    with dask.config.set(dask_settings):
        # The server imports these once, where each worker and each restart would take seconds.
        get_mp_context().set_forkserver_preload(
            ["distributed", "dask.dataframe", "numba", "ksda.estimators.kernel"]
        )
        with (
            LocalCluster(n_workers=2, processes=True, **options) as cluster,
            Client(cluster) as client,
        ):
            yield client


@pytest.fixture(scope="module", autouse=True)
def few_tuning_rows():
    """The search runs on a sample in this process, so its size means nothing to the cluster."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("ksda.auto.policy.TUNING_ROWS", (200, 300, 400))
        yield


@pytest.fixture(scope="module")
def local():
    return KSDA(n_landmarks=150).fit(X, y)


@pytest.mark.parametrize("chunks", [(5000, 6), (333, 2), ((1, 0, 9000, 2999, 0), 6), -1])
def test_any_chunking_predicts_as_the_local_fit(local, chunks):
    lazy = da.from_array(X, chunks=chunks)
    model = KSDA(n_landmarks=150).fit(lazy, da.from_array(y, chunks=1700))
    predicted = model.predict(lazy)
    assert isinstance(predicted, da.Array)
    assert np.mean(predicted.compute() == local.predict(X)) >= 0.999
    np.testing.assert_allclose(model.transform(lazy).compute(), local.transform(X), atol=1e-4)
    np.testing.assert_allclose(model.held_out_embedding_, local.held_out_embedding_, atol=1e-4)


def frame_with_gaps_and_text(n_rows):
    frame = pd.DataFrame(X[:n_rows]).add_prefix("x").assign(kind=y[:n_rows])
    colours = np.array(["red", "green", "blue", None])[(y[:n_rows] + (X[:n_rows, 0] > 1)) % 4]
    frame = frame.assign(colour=colours, size=pd.Categorical(np.arange(n_rows) % 3))
    frame.loc[::17, "x1"] = np.nan
    return frame


def test_cells_are_solved_on_the_workers_and_give_the_in_memory_model(monkeypatch, lower):
    monkeypatch.setattr("ksda.auto.policy.EXACT_ROWS", 1500)
    monkeypatch.setattr("ksda.auto.policy.CELL_ROWS", 200)
    lower("bytes in a round on Dask", 100_000)
    frame = frame_with_gaps_and_text(1600)
    lazy = dd.from_pandas(frame, npartitions=3)
    expected = KSDA(effort="quick").fit(frame.drop(columns="kind"), frame.kind)

    # A worker imports the module afresh, so only this process is unable to solve a cell.
    monkeypatch.setattr("ksda.core.solvers.cells.fit_cell", None)
    model = KSDA(effort="quick").fit(lazy.drop(columns="kind"), lazy.kind)
    assert model.solver_ == expected.solver_ == "local"
    np.testing.assert_allclose(
        model.predict_proba(lazy.drop(columns="kind")).compute(),
        expected.predict_proba(frame.drop(columns="kind")),
        atol=1e-5,
    )
    held_out, labels = model.held_out_embedding_, model.subclass_labels_
    np.testing.assert_allclose(held_out, expected.held_out_embedding_, atol=1e-4)
    np.testing.assert_array_equal(labels, expected.subclass_labels_)


def test_a_shuffled_frame_with_gaps_text_and_dates_is_fitted_and_scored():
    frame = frame_with_gaps_and_text(300).assign(day=pd.date_range("2020", periods=300))
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        lazy = dd.from_pandas(frame, npartitions=4).shuffle("size")  # leaves a partition empty
        features = lazy.drop(columns="kind")
        with pytest.warns(UserWarning, match="day"):
            model = KDA(effort="quick").fit(features, lazy.kind)
        accuracy = model.score(features[list(features.columns[::-1])], lazy.kind)
    assert accuracy == model.score(frame.drop(columns="kind"), frame.kind) > 0.85
    assert isinstance(model.held_out_embedding_, np.ndarray)


def test_categories_that_are_numbers_can_come_back_as_an_array():
    frame = frame_with_gaps_and_text(200)[["x0", "size", "x1"]]
    model = KDA(effort="quick").fit(dd.from_pandas(frame, npartitions=2), y[:200])
    with pytest.warns(UserWarning, match="position"):
        found = model.transform(da.from_array(frame.to_numpy(float))).compute(scheduler="sync")
    np.testing.assert_allclose(found, model.transform(frame), atol=1e-6)


@pytest.mark.parametrize("name", ["sample_id", "n"])
def test_a_frame_with_an_id_among_its_numbers_is_refused_but_not_its_array(name):
    frame = pd.DataFrame({"x": X[:90, 0], name: np.arange(90)})
    lazy, labels = dd.from_pandas(frame, npartitions=2), np.sort(y[:90])
    with pytest.raises(ValueError, match=f"'{name}' .an ID"):
        KDA(effort="quick").fit(lazy, labels)
    model = KDA(effort="quick").fit(lazy.to_dask_array(lengths=True), labels)
    assert model.feature_importances_[1] > 0.5


@pytest.mark.parametrize(
    ("parameters", "most_values"),
    [({"solver": "nystrom"}, 1e8), ({"max_memory": "40MB"}, 1e8), ({}, 1e5)],
)
def test_rows_that_no_model_will_keep_stay_on_the_cluster(
    parameters, most_values, monkeypatch, lower
):
    monkeypatch.setattr("ksda.auto.policy.LOCAL_VALUES", most_values)
    monkeypatch.setattr("ksda.auto.policy.LANDMARKS", (50, 50, 50))
    lower("the gathering of rows from Dask", None)
    model = KDA(effort="quick", **parameters).fit(da.from_array(X, chunks=6000), y)
    assert model.solver_ == "nystrom"
    assert isinstance(model.held_out_embedding_, da.Array)


def test_frames_with_text_labels_and_groups():
    rows, labels, groups = subjects(40, 150)
    frame = pd.DataFrame(rows).add_prefix("x")
    frame = frame.assign(kind=np.array(["no", "yes"])[labels], subject=groups.astype(str))
    lazy, features = dd.from_pandas(frame, npartitions=3), list(frame.columns[:-2])
    model, expected = (
        KDA(n_landmarks=60).fit(table[features], table.kind, table.subject)
        for table in (lazy, frame)
    )
    assert model.feature_names_in_.tolist() == features
    np.testing.assert_allclose(
        model.predict_proba(lazy[features]), expected.predict_proba(frame[features]), atol=1e-5
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[features[::-1]])


def test_the_iterative_solver_keeps_blocks_on_the_workers_only_while_fitting(
    client, iterate_beyond
):
    iterate_beyond(100)
    model = KDA(criterion="homoscedastic", n_landmarks=400)
    expected = model.fit(X, y).predict(X)
    assert np.mean(model.fit(da.from_array(X, chunks=2500), y).predict(X) == expected) >= 0.995
    assert not client.futures_of(model.held_out_embedding_)


def test_small_collections_are_solved_exactly_even_with_unknown_chunks():
    lazy = da.from_array(X[:400], chunks=100)
    kept = X[:400, 0] > 0
    model = KDA().fit(lazy[lazy[:, 0] > 0], y[:400][kept])
    expected = KDA().fit(X[:400][kept], y[:400][kept])
    np.testing.assert_array_equal(model.predict_proba(X[:9]), expected.predict_proba(X[:9]))


def test_a_pickled_model_leaves_the_training_data_behind():
    model = KDA(n_landmarks=50).fit(da.from_array(X, chunks=4000), y)
    restored = pickle.loads(pickle.dumps(model))
    assert restored.held_out_embedding_ is None
    np.testing.assert_array_equal(restored.predict(X), model.predict(X))


def test_errors_on_workers_reach_the_caller():
    broken = X.copy()
    broken[7000, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 7000, column 1"):
        KDA().fit(da.from_array(broken, chunks=3000), y)
    with pytest.raises(ValueError, match="12000 rows"):
        KDA().fit(da.from_array(X), y[1:])


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.parametrize("iterative", [False, True])
def test_a_worker_killed_while_solving_changes_nothing(client, tmp_path, iterate_beyond, iterative):
    if iterative:
        iterate_beyond(10)
    caller, marker, calls = os.getpid(), tmp_path / "killed", []

    def kernel(rows, centres):
        if os.getpid() != caller:
            calls.append(None)
            if len(calls) == 3 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return np.exp(-cdist(rows, centres, "sqeuclidean") / 8)

    client.wait_for_workers(2)
    model = KDA(kernel=kernel, n_landmarks=80)
    expected = model.fit(X, y).transform(X)
    model.fit(da.from_array(X, chunks=2000), y)
    assert marker.exists()
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-6)


@pytest.mark.parametrize("parameters", [{"n_landmarks": 80}, {"solver": "exact"}])
@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
def test_a_shuffled_frame_keeps_labels_with_their_rows(parameters, scheduler):
    n_rows = 600 if "solver" in parameters else 2000
    rows, labels = blobs(n_rows, gap=5)
    frame = pd.DataFrame(rows, columns=list("abcd")).assign(kind=labels, key=np.arange(n_rows) % 7)
    threaded = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
    with dask.config.set(threaded if scheduler == "threads" else {}):
        lazy = dd.from_pandas(frame, npartitions=5).sort_values("key")
        model = KDA(criterion="homoscedastic", **parameters).fit(lazy[list("abcd")], lazy.kind)
    assert model.predict_proba(frame[list("abcd")])[np.arange(n_rows), labels].mean() > 0.95


@pytest.mark.parametrize("dtype", ["category", "Int64", "boolean"])
def test_pandas_label_types_come_back_as_they_do_locally(dtype):
    frame = pd.DataFrame(X[:300]).add_prefix("x").assign(kind=pd.Series(y[:300] % 2).astype(dtype))
    model, expected = (
        KDA().fit(table.drop(columns="kind"), table.kind)
        for table in (dd.from_pandas(frame, npartitions=3), frame)
    )
    np.testing.assert_array_equal(model.classes_, expected.classes_, strict=True)


@pytest.mark.parametrize("step", ["shuffle", "merge"])
@pytest.mark.parametrize("model", [KDA(criterion="homoscedastic"), SDA(), RDA()], ids=repr)
def test_scores_and_predictions_of_a_locally_shuffled_frame_stay_with_their_rows(model, step):
    rows, labels = blobs(600, gap=5)
    frame = pd.DataFrame(rows, columns=list("abcd")).assign(kind=labels, key=np.arange(600) % 7)
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        lazy, keys = dd.from_pandas(frame, 5), dd.from_pandas(pd.DataFrame({"key": range(7)}), 3)
        lazy = lazy.shuffle("key") if step == "shuffle" else lazy.merge(keys, broadcast=False)
        features = lazy[list("abcd")]
        assert model.fit(features, lazy.kind).score(features, lazy.kind) > 0.98
        predicted, truth = dask.compute(model.predict(features), lazy.kind)
    assert np.mean(np.asarray(predicted) == np.asarray(truth)) > 0.98


@pytest.mark.parametrize("are_weights_lazy", [True, False])
def test_a_frame_from_many_parquet_parts_with_rows_of_no_weight(are_weights_lazy, tmp_path):
    frame = pd.DataFrame(X[:600]).add_prefix("x").assign(kind=y[:600], weight=np.arange(600) % 7)
    features = list(frame.columns[:-2])
    with dask.config.set(scheduler="threads"):
        dd.from_pandas(frame, npartitions=20).to_parquet(tmp_path)
        lazy = dd.read_parquet(tmp_path)
        weights = (lazy if are_weights_lazy else frame).weight
        model = KDA(effort="quick").fit(lazy[features], lazy.kind, sample_weight=weights)
    expected = KDA(effort="quick").fit(frame[features], frame.kind, sample_weight=frame.weight)
    np.testing.assert_allclose(*(m.predict_proba(frame[features]) for m in (model, expected)))


def test_curves_are_stacked_on_a_cluster_as_they_are_locally():
    rows, labels = bursts(300)
    lazy, model = da.from_array(rows, chunks=100), KDA(n_landmarks=60)
    expected = model.fit(rows, labels).predict_proba(rows), model.held_out_embedding_
    assert model.fit(lazy, labels).structure_ == "curve"
    np.testing.assert_allclose(model.predict_proba(lazy), expected[0], atol=1e-5)
    np.testing.assert_allclose(model.held_out_embedding_, expected[1], atol=1e-4)
