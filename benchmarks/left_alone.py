"""What the reader groups, takes as a batch or leaves out in ordinary data. Nothing is fitted.

Each field set is read alone, and then with made-up IDs and a sheet that say nothing of its rows.
The rows keep their order, in which neighbours are often alike, so an ID that counts them is a trap.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ksda
from benchmarks.measure import show

MOST_ROWS = 2000  # beside made-up IDs


def harmless_ids(y, random):
    """Ways to name the samples, by what they look like."""
    rows, within = range(len(y)), y.groupby(y, observed=True).cumcount() + 1
    wells = [f"{'ABCDEFGH'[row % 96 // 12]}{row % 12 + 1:02}" for row in rows]
    places = [f"box{row // 96 + 1}_{wells[row]}" for row in rows]
    codes = random.choice(16**6, len(y), replace=False)
    return {
        "S0001": [f"S{row + 1:04}" for row in rows],
        "case_1": [f"{label}_{number}" for label, number in zip(y, within, strict=True)],
        "LAB-2019-0001": [f"LAB-{random.integers(2015, 2023)}-{row:04}" for row in rows],
        "3FA81C": [f"{code:06X}" for code in codes],
        "box1_A01": random.permutation(places),
    }


def harmless_sheet(n_rows, random):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(700, size=n_rows), "D")
    return {
        "age": random.integers(20, 80, n_rows),
        "sex": random.choice(["F", "M"], n_rows),
        "bmi": random.normal(26, 4, n_rows).round(1),
        "town": random.choice(list("abcdefghijklmno"), n_rows),
        "plate": random.integers(1, 5, n_rows),
        "site": random.choice(["north", "south", "east"], n_rows),
        "collection_date": days.strftime("%Y-%m-%d"),
    }


def counted(values, column):
    return "" if column is None else f"{len(set(values))} by {column}"


def what_is_done(path, sheet=None):
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            data = ksda.read(path, target="class", metadata=sheet)
    except ValueError as error:
        return {"stops": str(error).partition(": ")[2][:40]}
    design = data.design
    left_out = [f"{name} ({role})" for name, role in data.left_out.items() if name != "sample_id"]
    return {
        "groups": counted(design.subjects, design.column),
        "batch": counted(design.batches, design.batch_column),
        "left out": ", ".join(left_out),
        "seconds": time.process_time() - start,
    }


def runs(path, scratch, random):
    yield "alone", what_is_done(path)
    # A set's own subjects would be a cause to group it.
    table = pd.read_parquet(path).drop(columns="group", errors="ignore")
    table = table.iloc[np.sort(random.permutation(len(table))[:MOST_ROWS])]
    for style, ids in harmless_ids(table["class"], random).items():
        data, sheet = scratch / "data.parquet", scratch / "sheet.csv"
        table.assign(sample_id=ids).to_parquet(data, index=False)
        facts = {"sample_id": ids, **harmless_sheet(len(table), random)}
        pd.DataFrame(facts).to_csv(sheet, index=False)
        yield style, what_is_done(data, sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, found = np.random.default_rng(options.seed), {}
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(options.folder.glob("field/*/*.parquet")):
            found |= {(path.stem, style): done for style, done in runs(path, Path(scratch), random)}
    table = pd.DataFrame(found).T
    seconds, table = table.pop("seconds").astype(float), table.fillna("")
    show(table[(table != "").any(axis=1)])
    counts = (table != "").assign(runs=1, seconds=seconds)
    show(counts.groupby(level=1, sort=False).sum())
