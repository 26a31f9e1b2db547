"""Models that `ksda fit` made from each kind of file, and the new files that they answer.

The new files are kept beside the models, so the answers depend on no random generator.
"""

import json
import pickle
import shutil
import tempfile
import wave
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import ksda
from tests.commands import output_of, table_from

METHODS = ("predict", "predict_proba", "decision_function", "transform", "novelty_score")


def new_rows(keywords):
    """What `ksda.read` gives, with a long table's samples in the order of its file."""
    data = ksda.read(**keywords)
    if "long" not in keywords:
        return data.X
    return data.X.set_axis(data.ids).loc[pd.read_csv(keywords["path"]).iloc[:, 0].unique()]


def answers(model, X):
    return {
        name: np.asarray(getattr(model, name)(X)).tolist()
        for name in METHODS
        if hasattr(model, name)
    }


def in_class_folders(count, suffix):
    """For each sample, its number, its class as 0 or 1, and its path."""
    for number in range(count):
        folder = Path("samples", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        yield number, number % 2, folder / f"s{number}{suffix}"


# Each of these writes `count` samples into the working folder. With `is_new` they differ from the
# training files in ways that a model must make up for.


def sounds(random, count, is_new):
    for number, label, path in in_class_folders(count, ".wav"):
        rate = 11025 if is_new and number == 1 else 8000
        times = np.arange(random.integers(1200, 1600)) / rate
        tone = np.sin(2 * np.pi * random.normal(500 + 150 * label, 60) * times)
        values = 8000 * tone + random.normal(0, 3000, len(times))
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(values.astype("<i2").tobytes())


def images(random, count, is_new):
    for _, label, path in in_class_folders(count, ".png"):
        size = random.integers(8, 16 if is_new else 11, 2)
        tint = [(255, 200, 200), (200, 255, 200)][label]
        Image.fromarray(random.integers(tint, size=(*size, 3), dtype=np.uint8)).save(path)


def embedding(random, count, is_new):
    import transformers

    images(random, count, is_new)
    transformers.set_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 1}
    config = transformers.Dinov2Config(**sizes, image_size=14, patch_size=7, mlp_ratio=1)
    transformers.AutoModel.from_config(config).save_pretrained("network")
    Path("network/preprocessor_config.json").write_text('{"crop_size": {"height": 14}}\n')


def spectra(random, count, is_new):
    axes = [np.arange(900, 1100, 5.0), np.arange(1104, 890, -4.0)]
    if is_new:
        axes.append(np.arange(880, 1120, 6.5))
    for number, label, path in in_class_folders(count, ".csv"):
        axis = axes[number % 3 % len(axes)]
        band = (1 + 0.3 * label) * np.exp(-(((axis - 1004) / 20) ** 2))
        intensity = (band + random.normal(1, 0.08, len(axis))).round(3)
        pd.DataFrame({"Raman shift (cm-1)": axis, "intensity": intensity}).to_csv(path, index=False)


def recordings(random, count, is_new):
    for number, label, path in in_class_folders(count, ".csv"):
        step = 0.01 if is_new and number == 1 else 0.02
        times = np.arange(0, random.uniform(0.4, 0.6), step)
        x, z = np.sin(9 * times), label * np.exp(-(((times - 0.2) / 0.05) ** 2))
        frame = pd.DataFrame({"x": x, "z": z}) + random.normal(0, 0.3, (len(times), 2))
        frame.insert(0, "time (s)", 3 + times)
        if is_new and number == 2:
            frame = frame[["time (s)", "z", "x"]]
        frame.round(3).to_csv(path, index=False)


def amounts(random, count, prefix, width):
    """Positive measurements under sample IDs. The first column tells the classes apart."""
    logs = random.normal(2, 0.4, (count, width))
    logs[:, 0] += 0.7 * (np.arange(count) % 2)
    ids = pd.Index([f"S{number:02}" for number in range(count)], name="sample")
    return pd.DataFrame(np.exp(logs).round(2), ids).add_prefix(prefix)


def statuses(count):
    return np.resize(["well", "ill"], count)


def turned(random, count, is_new):
    frame = amounts(random, count, "peak_", 5).astype(object)
    frame.iloc[1, 1], frame.iloc[2, 2], frame.iloc[3, 3] = "<LOD", "no peak", -9999
    frame.iloc[0, 4] = "<0.5"
    if is_new:
        frame = frame.iloc[:, ::-1]
    frame.insert(0, "status", statuses(count))
    frame.T.rename_axis("name").to_csv("peaks.csv")


def long(random, count, is_new):
    frame = amounts(random, count, "IL", 4).assign(status=statuses(count)).reset_index()
    rows = frame.melt(["sample", "status"], var_name="Assay", value_name="NPX").drop(count + 1)
    rows.sample(frac=1, random_state=int(is_new)).to_csv("npx.csv", index=False)


def headerless(random, count, is_new):
    frame = amounts(random, count, "", 3).assign(site=np.resize(list("ppq"), count))
    frame.insert(0, "status", statuses(count))
    frame.to_csv("rows.csv", sep=";", decimal=",", header=False, index=False)


def blocks(random, count, is_new):
    amounts(random, count, "otu_", 5).round().to_csv("taxa.csv")
    assays = amounts(random, count, "assay_", 3).assign(site=np.resize(list("ppqr"), count))
    assays.iloc[1, 1] = np.nan
    if is_new:
        assays = assays.drop("S02")
    assays[::-1].to_csv("assays.csv")
    sheet = pd.DataFrame(index=amounts(random, count, "", 1).index).assign(
        status=statuses(count),
        age=random.integers(30, 70, count),
        sex=random.choice(["f", "m"], count),
    )
    sheet.to_csv("sheet.csv")


GAPS = ["no peak", "-9999"]
# For each model: what writes its files; the arguments that `fit` and `predict` both take; those of
# `fit` alone; and the keywords of `ksda.read`.
CASES = {
    "sounds": (sounds, ["samples"], [], {"path": "samples"}),
    "images": (images, ["samples"], [], {"path": "samples"}),
    "embedding": (
        embedding,
        ["samples", "--embedding", "network"],
        ["--embedding", "./network"],  # under another name, so that it is later seen to have moved
        {"path": "samples"},
    ),
    "spectra": (spectra, ["samples"], [], {"path": "samples"}),
    "recordings": (recordings, ["samples"], [], {"path": "samples"}),
    "turned": (
        turned,
        ["peaks.csv"],
        ["--target", "status", "--missing", GAPS[0], "--missing", GAPS[1]],
        {"path": "peaks.csv", "target": "status", "missing": GAPS},
    ),
    "long": (
        long,
        ["npx.csv"],
        ["--target", "status", "--long", "sample,Assay,NPX"],
        {"path": "npx.csv", "target": "status", "long": "sample,Assay,NPX"},
    ),
    "headerless": (
        headerless,
        ["rows.csv"],
        ["--target", "1"],
        {"path": "rows.csv", "target": "1"},
    ),
    "blocks": (
        blocks,
        ["taxa.csv", "assays.csv", "--metadata", "sheet.csv"],
        ["--target", "status", "--covariates", "age,sex", "--normalize", "clr"],
        {"path": ["taxa.csv", "assays.csv"], "metadata": "sheet.csv", "target": "status"},
    ),
}


def write_fixture(folder, name):
    write, shared, flags, keywords = CASES[name]
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)  # never an existing one
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write(random, 24 if shared[0] != "samples" else 14, is_new=False)
        output_of("fit", *shared, *flags, "--effort", "quick", "--output", "model.ksda")
        shutil.copyfile("model.ksda", folder / "model.ksda")
        Path(folder, "model.pickle").write_bytes(pickle.dumps(ksda.load("model.ksda")))
    with chdir(folder):
        write(random, 4, is_new=True)
        model = ksda.load("model.ksda")
        if name == "embedding":
            model.set_params(embedding="network")
        expected = {
            "arguments": shared,
            "printed": table_from("predict", "model.ksda", *shared).to_dict("list"),
            "keywords": keywords,
            "answers": answers(model, new_rows(keywords)),
        }
        Path("expected.json").write_text(json.dumps(expected) + "\n")
