"""Samples as they come: spectra, sounds, photographs and blocks."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ksda
from benchmarks.measure import run_parts, show, trial
from ksda.data.prepared import prepare
from ksda.estimators.base import wishes_of


def spectra(folder):
    """The CPU time of reading a folder of text spectra, beside `np.loadtxt`'s on its files."""

    def cpu_seconds(function, *arguments):
        start = time.process_time()
        function(*arguments)
        return time.process_time() - start

    def load_all(files):
        return [np.loadtxt(file) for file in files]

    with tempfile.TemporaryDirectory() as scratch:
        random, axis = np.random.default_rng(0), np.linspace(400, 1800, 1000)
        for number in range(400):
            (path := Path(scratch, "ab"[number % 2], f"{number}.txt")).parent.mkdir(exist_ok=True)
            np.savetxt(path, np.c_[axis, random.normal(1000, 50, len(axis))], "%.3f", "\t")
        results, roots = {}, {"made up": Path(scratch), "saliva": folder / "real/raman_saliva"}
        for name, root in roots.items():
            files = sorted(root.glob("*/**/*.txt"))
            # In turns, so that both meet the same load on the machine.
            times = [(cpu_seconds(load_all, files), cpu_seconds(ksda.read, root)) for _ in range(9)]
            theirs, ours = np.min(times, axis=0)
            results[name] = len(files), theirs, ours, ours / theirs
    show(pd.DataFrame(results, ["files", "loadtxt s", "ksda s", "ratio"]).T, 3)


def digits(folder):
    data = ksda.read(folder / "real" / "spoken_digits")
    train = np.array([int(Path(name).stem) >= 2 for name in data.ids])
    found = trial(ksda.KSDA(), data.X[train], data.X[~train], data.y[train], data.y[~train])
    show(pd.DataFrame([found]))


def linear_probe(paths, y, splits):
    """Logistic regression on the standardised class token. Gives each split's accuracy."""
    import torch
    from transformers import AutoModel

    network, tokens = AutoModel.from_pretrained("facebook/dinov2-small").eval(), []
    for start in range(0, len(paths), 8):
        images = [Image.open(path).convert("RGB").resize((224, 224)) for path in paths[start:][:8]]
        pixels = (np.array(images) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with torch.inference_mode():
            batch = torch.from_numpy(pixels).float().permute(0, 3, 1, 2)
            tokens.append(network(batch).pooler_output.numpy())
    X, probe = np.vstack(tokens), make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=5, cv=3))
    for train, test in splits:
        yield probe.fit(X[train], y[train]).score(X[test], y[test])


def embedding(path, splits):
    """The first split is fitted as a user would. The rest share one embedding, as in a study."""
    data, (train, test) = ksda.read(path), splits[0]
    model = ksda.KSDA(embedding="dinov2").fit(data.X[train], data.y[train])
    yield model.score(data.X[test], data.y[test])
    with tempfile.TemporaryDirectory() as scratch:
        ksda.save(model, saved := Path(scratch) / "model.ksda")
        print(
            f"{path.name}: {len(train)} images make a file of {saved.stat().st_size / 1e6:.1f} MB"
        )
    data = prepare(data, wishes_of(model))  # the network runs once, as it does in a study
    for train, test in ((data.take(rows) for rows in split) for split in splits[1:]):
        yield model.fit(train, train.y).score(test, test.y)


def photographs(folder):
    """Half of each set trains, on seeds 0 to 2. The time is seed 0's, from files to answers."""
    sets, results = sorted(path for path in (folder / "photos").iterdir() if path.is_dir()), {}
    ksda.KSDA(embedding="dinov2").fit(np.random.default_rng(0).random((20, 9, 9, 3)), [0, 1] * 10)
    for path in sets:
        data, row = ksda.read(path), {}
        rows = np.arange(data.n_rows)
        splits = [
            train_test_split(rows, test_size=0.5, stratify=data.y, random_state=s) for s in range(3)
        ]
        methods = {
            "probe": linear_probe([path / name for name in data.ids], data.y, splits),
            "KSDA": embedding(path, splits),
        }
        for name, scores in methods.items():
            start, first = time.perf_counter(), next(scores)
            row[f"{name} s"] = time.perf_counter() - start
            row[name] = 100 * np.mean([first, *scores])
        results[path.name] = row | {"times the probe's": row["KSDA s"] / row["probe s"]}
    table = pd.DataFrame(results).T
    show(pd.concat([table, table.mean().to_frame("mean").T]))


def blocks(folder):
    """Three blocks train, and two are tested, beside a model of those two joined by hand."""
    folder, names = folder / "real" / "breast_tcga", ("mrna", "mirna", "protein")
    train, test = (
        ksda.read(
            {n: folder / f"{part}_{n}.csv" for n in own}, metadata=folder / f"{part}_sheet.csv"
        )
        for part, own in (("train", names), ("test", names[:2]))
    )
    by_hand = [pd.concat([data.X[name] for name in names[:2]], axis=1) for data in (train, test)]
    given = {"blocks": (train.X, test.X), "joined by hand": by_hand}
    show(pd.DataFrame({n: trial(ksda.KSDA(), *X, train.y, test.y) for n, X in given.items()}).T)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, spectra, digits, photographs, blocks)
