import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ksda.study.paper import PaperSet, is_as_good
from tests.commands import error_from, output_of, run, write
from tests.samples import blobs

DEMSAR = Path(__file__).parents[1] / "reference" / "demsar_table6.csv"


def test_rank_prints_demsars_figures_and_draws(tmp_path):
    output = output_of("rank", DEMSAR, "--plot", "ranks.png")
    assert all(figure in output for figure in ("1.964", "3.143", "9.28", "3.69", "1.25"))
    assert (tmp_path / "ranks.png").read_bytes().startswith(b"\x89PNG")
    errors = (1 - pd.read_csv(DEMSAR, index_col=0)).assign(remark="checked")
    errors.loc["Mean"] = [0.1, 0.2, 0.3, 0.4, ""]
    errors.to_csv("errors.csv", sep=";", decimal=",")
    assert "c45_m_cf | 1.964" in output_of("rank", "errors.csv", "--lower-is-better")
    errors.to_csv("table.csv")
    for name in ("errors.csv", "table.csv"):
        assert "Give --lower-is-better or" in error_from("rank", name)
    assert re.search(r"c45 +\| 1\.857", output_of("rank", "table.csv", "--higher-is-better"))
    Path("long.csv").write_text(
        "dataset,method,accuracy,fit_seconds\n"
        + "".join(f"d{i},quick,0.7,1\nd{i},slow,0.9,60\n" for i in range(5))
    )
    assert re.search(r"quick +\| 1\.0", output_of("rank", "long.csv", "--score", "fit_seconds"))
    assert re.search(r"slow +\| 1\.0", output_of("rank", "long.csv"))
    Path("years.csv").write_text("Data set,a,b\n" + "".join(f"{2010 + i},2,1\n" for i in range(5)))
    assert re.search(
        r"\| b .*not shown.*Data sets: +5.*No difference", output_of("rank", "years.csv"), re.S
    )
    Path("gap.csv").write_text("set,a,b\nx,1,2\ny,,3\n")
    assert "'a' on 'y' is missing" in error_from("rank", "gap.csv")


def test_compare_then_rank(tmp_path):
    for seed in range(2):
        X, y = blobs(45, gap=4, seed=seed)
        X[0, 0] = np.nan
        write(f"set{seed}.csv", X, site=list("pqr") * 15, label=y)
    methods = "kda,pca,sklearn.dummy.DummyClassifier"
    output = output_of(
        "compare",
        "set0.csv",
        "set1.csv",
        "--methods",
        methods,
        "--cv",
        3,
        "--n-jobs",
        1,
        "-o",
        "out.csv",
    )
    assert re.search(r"DummyClassifier +\| 33.3%", output)
    assert len(pd.read_csv("out.csv")) == 18
    assert not list(tmp_path.glob("*.checkpoint"))
    assert "DummyClassifier | 3.000" in output_of("rank", "out.csv")
    assert "no method named 'svn'" in error_from("compare", "set0.csv", "--methods", "svn")


def test_reproduce_fills_every_cell_and_names_the_absent_sets():
    X, y = blobs(72, 2, gap=4)
    write("spdm_train.csv", X[:36], label=y[:36])
    write("spdm_test.csv", X[36:], label=y[36:])
    result = run("reproduce", ".", "--n-jobs", 1, "-o", "cells.csv")
    cells = pd.read_csv("cells.csv")
    assert "Absent from .: eth80, ar, monk1" in result.stderr
    assert (list(cells), len(cells)) == (["classifier", "dataset", "method", "accuracy"], 4 * 24)
    assert cells.accuracy.min() > 85
    assert "| spdm | 100.0* (84.6)" in result.stdout

    np.savez("eth80.npz", X=X, y=y, groups=np.arange(72) // 6)
    output = output_of("reproduce", ".", "--methods", "kda_h,lda", "--n-jobs", 1, "-o", "cells.csv")
    assert re.search(r"eth80 \| 100.0\* \(82.6\) +\| 100.0\*† \(63.3\)", output)
    assert re.search(r"Rank +\| 1.5\* \(2.8\)", output)
    assert "† eth80, 10 folds by group: lda" in output
    assert "--classifier" in error_from("rank", "cells.csv")
    assert "1.500" in output_of("rank", "cells.csv", "--classifier", "linear_svm")
    assert "holds none of" in error_from("reproduce", ".", "--datasets", "pima")


def test_reproduce_marks_a_method_that_fails_and_ranks_the_others(monkeypatch):
    monkeypatch.setattr("ksda.RDA.fit", lambda *_, **__: 1 / 0)
    X, y = blobs(36, 2, gap=4)
    for name in ("spdm_train", "spdm_test", "monk1_train", "monk1_test"):
        write(f"{name}.csv", X, label=y)
    result = run("reproduce", ".", "--methods", "rda,lda,pca", "--n-jobs", 1)
    assert re.search(r"spdm +\| failed \([\d.]+\) \| 100.0\*", result.stdout)
    assert re.search(r"Rank +\| +\| 1.5\*", result.stdout)
    assert "rda failed on monk1. ZeroDivisionError" in result.stderr


def test_reproduce_names_test_classes_that_training_lacks():
    X, y = blobs(36, gap=4)
    command = ("reproduce", ".", "--methods", "lda", "--n-jobs", 1)
    write("spdm_test.csv", X, label=y)
    write("spdm_train.csv", X, label=y * 1.0)
    assert "has only 0.0, 1.0, 2.0. Spell" in error_from(*command)
    write("spdm_train.csv", X[y < 2], label=y[y < 2])
    assert "has the classes 2, but" in run(*command).stderr


def test_reproduce_is_near_the_authors_program_on_monk3(paper_data):
    output_of(
        "reproduce",
        paper_data,
        "--datasets",
        "monk3",
        "--methods",
        "ksda_h",
        "--n-jobs",
        1,
        "-o",
        "cells.csv",
    )
    assert pd.read_csv("cells.csv").accuracy[0] == pytest.approx(96.8, abs=2)


def test_the_cheap_protocol_keeps_the_test_rows():
    labels, split = np.arange(9000) % 2, (np.arange(8000), np.arange(8000, 9000))
    cheap = PaperSet(np.empty((9000, 1)), labels, None, [split]).cheaper(for_kernels=True)
    assert np.bincount(labels[cheap.splits[0][0]]).tolist() == [2500, 2500]
    assert (cheap.splits[0][1] is split[1], cheap.shortcut) == (True, "5,000 training rows")


def test_mcnemars_test_needs_six_one_sided_disagreements():
    best = np.ones(50, bool)
    assert [is_as_good(np.arange(50) >= n, best) for n in (0, 5, 6)] == [True, True, False]
