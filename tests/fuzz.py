"""Damage good files at random. The readers may refuse them, but only with their own errors.

The tests run a few rounds. For a long run: python -m tests.fuzz ROUNDS
"""

import hashlib
import json
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import ksda
from ksda._utils.guards import InputError
from tests.commands import run
from tests.corpus import CASES, fitted, read
from tests.samples import blobs

KINDS = ("csv", "xlsx", "parquet", "npy", "npz", "mat", "png", "ksda")
# By kind: a laboratory's file, its target, and any metadata, which is then what gets damaged.
LABORATORY = {
    "csv.gz": ("clean.csv.gz", None, None),
    "turned.csv": ("samples_in_columns.csv", "Group", None),
    "limits.csv": ("below_limit_few.csv", None, None),
    "geo.txt": ("series_matrix.txt", "Group", None),
    "tab": ("orange.tab", None, None),
    "arff": ("weka.arff", None, None),
    "otu.tsv": ("otu_table.tsv", "Group", None),
    "sheet.tsv": ("otu_metadata.tsv", "Group", "otu_table.tsv"),
}
KINDS += (*LABORATORY, "zip", "svm", "sparse.npz", "lists.parquet")
_SCRAPS = [
    b",",
    b";",
    b'"',
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b"\0",
    b"\xff",
    b"#",
    b"1e999",
    b"9" * 30,
    b"NA",
    b"\n\n",
]
_VALUES = [
    None,
    -1,
    0,
    10**12,
    1.5,
    "x",
    [],
    [1],
    {},
    {"array": 0},
    {"array": 1},
    {"dict": {}},
    True,
]


def repack(path, member, change, *, resign):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    if resign:
        members["checksum.txt"] = hashlib.sha256(b"".join(list(members.values())[:-1])).hexdigest()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def damage(content, random):
    for _ in range(random.choice([1, 1, 2, 5, 20])):
        start = random.randrange(len(content) + 1)
        scrap = random.choice(
            [b"", random.randbytes(1), random.choice(_SCRAPS), content[:start][-30:]]
        )
        content = (
            content[:start]
            + scrap
            + content[start + random.choice([0, len(scrap), len(scrap), 9]) :]
        )
    return content[: random.randrange(len(content) + 1)] if random.random() < 0.1 else content


def damage_json(text, random):
    manifest = json.loads(text)
    node = manifest["state"]
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not isinstance(node[key], dict | list) or not node[key] or random.random() < 0.2:
            node[key] = random.choice(_VALUES)
            return json.dumps(manifest).encode()
        node = node[key]


def write_sample(path, kind):
    if kind in LABORATORY:
        path.write_bytes((CASES / LABORATORY[kind][0]).read_bytes())
        return
    X, y = blobs(12, n_features=3)
    frame = pd.DataFrame(X.round(2), columns=list("abc")).assign(site=list("pq") * 6, label=y)
    {
        "csv": lambda: frame.to_csv(path),
        "xlsx": lambda: frame.to_excel(path),
        "parquet": lambda: frame.to_parquet(path, compression=None),
        "npy": lambda: np.save(path, np.c_[X, y]),
        "npz": lambda: np.savez(path, X=X, y=y),
        "mat": lambda: savemat(path, {"X": X, "y": y}),
        "zip": lambda: frame.to_csv(path),
        "svm": lambda: dump_svmlight_file(X.round(1), y, str(path)),
        "sparse.npz": lambda: np.savez(
            path,
            y=y,
            format="csr",
            shape=X.shape,
            data=X.ravel(),
            indices=[0, 1, 2] * 12,
            indptr=range(0, 37, 3),
        ),
        "lists.parquet": lambda: frame.assign(more=list(X)).to_parquet(path, compression=None),
        "png": lambda: [
            Image.new("L", (4, 4), 9 * n).save(path.parents[1] / "ab"[n % 2] / name)
            for n, name in enumerate([path.name, *(f"{n}.png" for n in range(11))])
        ],
        "ksda": lambda: path.write_bytes(
            (Path(__file__).parent / "persistence/models/format1/table.ksda").read_bytes()
        ),
    }[kind]()


def fuzz(kind, n_rounds, folder):
    """Count the files that were read and those that were refused."""
    samples = folder / "samples"
    for name in "ab":
        (samples / name).mkdir(parents=True)
    write_sample(path := samples / "a" / f"sample.{kind}", kind)
    source, good, counts = samples if kind == "png" else path, path.read_bytes(), Counter()
    _, target, table = LABORATORY.get(kind, (None, None, None))
    metadata = CASES / "otu_metadata.tsv" if kind == "otu.tsv" else table and path
    source = CASES / table if table else source
    flags = ["--metadata", metadata] if metadata else []
    readers = [lambda: read(source, target=target, metadata=metadata)]
    if kind == "ksda":
        readers = [lambda: ksda.load(path)]
    elif kind != "mat":  # each reading of that starts a process
        with chdir(folder):
            model = fitted(source, *flags, *(["--target", target] if target else [])).resolve()
        # The command turns our own errors into its exit status, and lets any other through.
        readers.append(lambda: run("transform", model, source, *flags))
    for seed in range(n_rounds):
        random = Random(seed)
        is_inside = (
            kind.endswith(("xlsx", "npz", "zip", "ksda")) and seed % 3
        )  # past the zip's own checks
        path.write_bytes(good if is_inside else damage(good, random))
        if is_inside:
            is_json = kind == "ksda" and seed % 3 == 1
            member = "model.json" if is_json else random.choice(zipfile.ZipFile(path).namelist())
            change = damage_json if is_json else damage
            repack(path, member, lambda content: change(content, random), resign=kind == "ksda")  # noqa: B023
        for reader in readers[: 1 if seed % 10 else 2]:  # the command is slower
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", UserWarning)
                    reader()
                counts["read"] += 1
            except InputError:
                counts["refused"] += 1
            except BaseException as error:
                error.add_note(f"Round {seed} of {kind}")
                raise
    return counts


if __name__ == "__main__":
    for kind in sys.argv[2:] or KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            n_rounds = int(sys.argv[1]) // (30 if kind == "mat" else 1)  # each takes a new process
            print(kind, dict(fuzz(kind, n_rounds, Path(scratch))), flush=True)
