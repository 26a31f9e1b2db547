import json
import re
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import ksda
from tests.commands import error_from, output_of, write
from tests.samples import blobs, bursts, strokes, subjects, xor


def results(*arguments):
    return json.loads(output_of("fit", *arguments, "--json"))


def test_demo_prints_accuracy_parameters_and_time_and_writes_a_report(tmp_path, monkeypatch):
    digits = load_digits(as_frame=True)
    digits.frame = digits.frame[:450]  # a quarter, which still is enough to be screened on a sample
    monkeypatch.setattr("sklearn.datasets.load_digits", lambda as_frame: digits)
    output = output_of("demo")
    assert float(re.search(r"Held-out accuracy: +([\d.]+)%", output)[1]) > 97
    assert re.search(r"8 pixels high and 8 wide.*Chosen: +a nonlinear.* [\d.]+ s", output, re.S)
    assert (tmp_path / "ksda-demo.html").read_text().count("data:image/svg+xml") == 6


def test_fit_reports_what_it_read_and_found():
    X, y = xor(200, n_noise=3)
    X[:4, 2] = np.nan
    output = output_of(
        "fit", write("data.csv", X, note="text", kind=[None, *y[1:]]), "--ignore", "note"
    )
    for fact in (
        "199 rows, 5 features, target 'kind'",
        "note (ignored)",
        "1 row(s) without",
        "3 missing value(s) in x2",
    ):
        assert fact in output
    assert re.search(
        r"95% interval.*Balanced.*Majority.*Leading features: +x[01] \S+ x[01]", output, re.S
    )


def test_accuracy_by_group_is_not_fooled_by_subjects():
    X, y, groups = subjects()
    write("data.csv", X, label=y, subject=groups)
    by_row, ignored, by_group = (
        results("data.csv", "--target", "label", *flags, "subject")
        for flags in (["--groups", "none", "--ignore"], ["--ignore"], ["--groups"])
    )
    assert ignored["accuracy"] == by_group["accuracy"]
    assert by_row["accuracy"] > 0.95
    assert by_group["accuracy"] < 0.75
    assert not by_group["separation_found"]


def test_noise_scores_near_chance_and_the_report_says_so(tmp_path):
    accuracies = []
    for seed in range(5):  # one run's interval misses chance now and then, as any must
        X = np.random.default_rng(seed).normal(size=(50, 2000))
        write("noise.csv", X, label=np.arange(50) % 2)
        found = results("noise.csv", *(["--report", "report.html"] if seed == 0 else []))
        assert not found["separation_found"]
        accuracies.append(found["accuracy"])
    assert np.mean(accuracies) == pytest.approx(0.5, abs=1.96 * 0.5 / 250**0.5)
    assert "No separation was found" in (tmp_path / "report.html").read_text()


def test_flags_reach_the_model_and_the_permutation_test():
    X, y = blobs(45, gap=4)
    flags = [
        "--criterion",
        "homoscedastic",
        "--sigma",
        "2.5",
        "--n-subclasses",
        "1,2,1",
        "--random-state",
        "0",
    ]
    found = results(write("data.csv", X, label=y), *flags, "--permutations", 4, "-o", "model.ksda")
    assert found["permutation_p_value"] == 0.2
    model = ksda.load("model.ksda")
    assert (model.sigma_, model.n_subclasses_.tolist(), model.classes_.tolist()) == (
        2.5,
        [1, 2, 1],
        [0, 1, 2],
    )


def test_labels_stay_text_in_the_report(tmp_path):
    X, y = blobs(45, gap=4)
    names = np.array(["<script>alert(1)</script>", r"$\frac{$", "_hidden"])
    write("data.csv", pd.DataFrame(X).add_suffix("<b>$x^$"), label=names[y])
    output_of("fit", "data.csv", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<b>|https?://", page)


@pytest.fixture
def cluster():
    from distributed import LocalCluster

    # The worker is a thread, to spare its imports. Its tasks still travel through a socket.
    options = {"processes": False, "protocol": "tcp://", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
    ) as cluster:
        yield cluster


def test_a_cluster_solves_the_cells_and_changes_no_answer(cluster, monkeypatch):
    from ksda.core.solvers import cells

    threads, fit_cell = set(), cells.fit_cell

    def watched(*arguments):
        threads.add(threading.current_thread().name)
        return fit_cell(*arguments)

    X, y = blobs(150, gap=1)
    path = write("data.csv", X, label=y, weight=1 + np.arange(150) % 3)
    flags = [path, "--target", "label", "--weights", "weight", "--solver", "local"]
    results(*flags, "--effort", "quick", "-o", "here.ksda")
    monkeypatch.setattr(cells, "fit_cell", watched)
    results(
        *flags, "--effort", "quick", "-o", "there.ksda", "--scheduler", cluster.scheduler_address
    )
    assert threads
    assert all("Dask" in name for name in threads)
    here, there = (ksda.load(f"{name}.ksda").held_out_embedding_ for name in ("here", "there"))
    np.testing.assert_allclose(there, here, atol=1e-5)


def test_large_parquet_uses_landmarks_locally_and_on_a_cluster(cluster, monkeypatch):
    monkeypatch.setattr("ksda.auto.policy.LANDMARKS", (100, 200, 200))
    monkeypatch.setattr("ksda.auto.policy.TUNING_ROWS", (200, 300, 400))
    X, y = blobs(13_000, gap=1)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet("data.parquet")
    flags = [
        "data.parquet",
        "--criterion",
        "homoscedastic",
        "--n-subclasses",
        1,
        "--max-memory",
        "200MB",
    ]
    local = results(*flags)
    remote = results(*flags, "--scheduler", cluster.scheduler_address, "-o", "model.ksda")
    assert (local["parameters"]["solver"], local["validation"]) == (
        "nystrom",
        "a hold-out of 2,600 rows",
    )
    assert remote["accuracy"] == pytest.approx(local["accuracy"], abs=0.005)
    assert len(ksda.load("model.ksda").held_out_embedding_) == len(X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "No such file"),
        (["data.csv", "--target", "kind"], "no column named 'kind'"),
        (["data.csv", "--target", "x0"], "does not look like class labels"),
        (["data.csv", "--sigma", "wide"], "sigma must be"),
        (["data.csv", "-o", "data.csv"], "already used"),
        (["data.csv", "-o", "nowhere/model.ksda"], "nowhere/model.ksda: No such file"),
        (["data.csv", "--groups", "label", "--target", "label"], "same column"),
        (["data.csv", "--report", "r.pdf"], "name it like r.html"),
        (["data.csv", "--export", "data.csv"], "is a file"),
        (["data.csv", "--export", "out", "-o", "out/model.ksda", "--panel", 9], "the 4 columns"),
        (["data.csv", "--export", "out", "-o", "out"], "already used"),
        (["data.csv", "--positive", "ill"], "none of the classes"),
        (["data.csv", "--effort", "lazy"], "effort must be"),
        (["data.csv", "--encoding", "klingon"], "none named"),
    ],
)
def test_mistakes_get_one_line_on_standard_error(arguments, message):
    X, y = blobs()
    write("data.csv", X, label=y)
    errors = error_from("fit", *arguments)
    assert message in errors
    assert errors.count("\n") == 1


def test_imports_stay_lazy():
    code = (
        "import sys, ksda.cli; print({'numpy', 'sklearn', 'pandas'} & set(sys.modules));"
        "ksda.KSDA; print({'matplotlib', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["set()"] * 2


def test_lists_by_class_survive_a_fold_without_a_class():
    X, y = blobs(30, 2, gap=4)
    assert (
        results(write("data.csv", X, label=[2, *y[1:]]), "--priors", "0.4,0.5,0.1")["accuracy"]
        > 0.9
    )


def test_an_array_brings_its_own_shape_and_flags_say_it_outright(tmp_path):
    X, y = bursts(30, 40, n_channels=2)
    np.savez("curves.npz", X=X.reshape(30, 2, 40), y=y)
    found = results("curves.npz", "--report", "report.html")
    assert (found["structure"], found["sample_shape"]) == ("curve", [2, 40])
    assert sum(member["weight"] for member in found["members"]) == pytest.approx(1)
    assert "curves of 2 channels of 40 readings" in (tmp_path / "report.html").read_text()
    assert results("curves.npz", "--kernel", "rbf")["structure"] == "table"

    X, y = strokes(20, (9, 10))
    flags = ["--structure", "image", "--sample-shape", "9,10", "--effort", "quick"]
    found = results(write("flat.csv", X, label=y), *flags)
    assert (found["structure"], found["sample_shape"]) == ("image", [9, 10])
    assert "makes 81 columns" in error_from("fit", "flat.csv", "--sample-shape", "9,9")
