"""Reading CSV beside pandas, and starting the command line beside importing scikit-learn."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from benchmarks.measure import best_of, seconds, show
from ksda.data.prepared import prepare
from ksda.data.steps import Wishes
from ksda.io.layout import Layout
from ksda.io.reading import read_files


def features_of(path, **flags):
    """All that `ksda fit` does before it fits."""
    return prepare(read_files({path.stem: path}, Layout.asked(**flags)), Wishes()).features


def reading(path):
    results = {}
    for n_rows, n_columns in ((25_000, 54), (250_000, 54), (1_400_000, 9), (700, 19_000)):
        random = np.random.default_rng(0)
        frame = pd.DataFrame(random.normal(size=(n_rows, n_columns)).round(4)).add_prefix("x")
        frame.assign(label=random.choice(["a", "b", "c"], n_rows)).to_csv(path, index=False)
        theirs, ours = best_of(3, pd.read_csv, path), best_of(3, features_of, path)
        size = path.stat().st_size / 1e6
        results[n_rows, n_columns] = {
            "MB": size,
            "pandas s": theirs,
            "ksda s": ours,
            "ratio": ours / theirs,
        }
    show(pd.DataFrame(results).T)


def turning(folder):
    """60,000 genes in rows and 1,000 samples in columns."""
    random, results = np.random.default_rng(0), {}
    path, sheet = folder / "genes.tsv", folder / "samples.csv"
    labels = pd.Series(random.choice(["case", "control"], 1000), name="Group").add_prefix("S")
    labels.rename_axis("sample").to_csv(sheet)
    header, label_row = (
        "\t".join(row) + "\n" for row in (["gene", *labels.index], ["Group", *labels])
    )
    counts = np.array(list(map(str, range(5000))), dtype=object)
    logs = np.array(["NA", *(f"{value:.3f}" for value in random.normal(8, 2, 999))], dtype=object)
    for kind, cells in (("counts", counts), ("logs with NA", logs)):
        rows = [f"G{row}\t" + "\t".join(random.choice(cells, 1000)) + "\n" for row in range(60_000)]
        # pandas always gets the table without a row of labels, which would slow it.
        (plain := folder / "plain.tsv").write_text("".join([header, *rows]))
        read_plain = partial(pd.read_csv, plain, sep="\t", index_col=0)
        for where, lines, metadata in (
            ("metadata", [header, *rows], sheet),
            ("last row", [header, *rows, label_row], None),
        ):
            path.write_text("".join(lines))
            read = partial(features_of, path, target="Group", metadata=metadata)
            # In turns, so that both meet the same load on the machine.
            theirs, ours = np.min([(seconds(read_plain), seconds(read)) for _ in range(3)], axis=0)
            results[kind, where] = {
                "MB": path.stat().st_size / 1e6,
                "pandas s": theirs,
                "ksda s": ours,
                "ratio": ours / theirs,
            }
    show(pd.DataFrame(results).T)


def python_seconds(*arguments, **variables):
    """The CPU time of a whole process, which other work on the machine disturbs least."""
    before = sum(os.times()[2:4])  # the children's user and system times
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return sum(os.times()[2:4]) - before


def starting(folder):
    """Each command on iris, beside a yardstick."""
    table, model = folder / "iris.csv", folder / "iris.ksda"
    load_iris(as_frame=True).frame.to_csv(table, index=False)
    ksda, results = partial(python_seconds, "-m", "ksda"), {}
    ksda("fit", table, "-o", model)
    yardsticks = {"sklearn": ["--help"], "sklearn.linear_model": ["predict", model, table]}
    for module, arguments in yardsticks.items():
        times = [(ksda(*arguments), python_seconds("-c", f"import {module}")) for _ in range(5)]
        results[f"{arguments[0]}, beside importing {module}"] = np.min(times, axis=0)
    frame = pd.DataFrame(results, ["CPU s", "beside"]).T
    show(frame.assign(ratio=frame["CPU s"] / frame["beside"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch) / "table.csv")
        turning(Path(scratch))
        starting(Path(scratch))
