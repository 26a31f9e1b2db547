"""The same table in other formats: compressed, arrays, Parquet, ARFF, Orange, GEO and AnnData."""

import bz2
import gzip
import lzma
import struct
import zipfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import ksda
from tests.commands import error_from
from tests.corpus import (
    CASES,
    WAY_ON,
    Case,
    assert_values,
    cases,
    check,
    fitted,
    gives,
    read,
    scores,
    stops,
    write,
)
from tests.instrument_files import CELLS, GENES
from tests.samples import blobs, bursts, documents

FORMATS = CASES / "formats"
X, y = blobs(30)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
HAS_ROWS, IS_FRAME = gives(X, y), gives(FRAME[list("abcd")], y)
CLEAN = pd.read_csv(CASES / "clean.csv", index_col="Sample")


def zipped(members):
    def save(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return save


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zip"])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("clean.csv", {}),
        ("samples_in_columns.csv", {"target": "group"}),
        ("samples_in_columns.csv", {"transpose": True}),
        ("intensities.tsv", {"target": "Group", "metadata": CASES / "sample_sheet.tsv"}),
        ("series_matrix.txt", {"target": "Group"}),
        ("series_matrix.txt", {}),
        ("orange.tab", {}),
        ("weka.arff", {}),
        ("r_write_table.txt", {"target": "Group"}),
        ("two_row_header.csv", {"target": "Group"}),
        ("qc_rows.csv", {"target": "Group", "drop_class": ["qc"]}),
    ],
)
def test_each_form_is_the_clean_table_however_it_is_packed(name, keywords, suffix):
    packers = {
        "": bytes,
        ".gz": gzip.compress,
        ".bz2": bz2.compress,
        ".xz": lzma.compress,
        ".zip": lambda content: zipped({f"a/{name}": content, "__MACOSX/._a": b""}),
    }
    content = packers[suffix]((CASES / name).read_bytes())
    check(content, gives(CLEAN.drop(columns="Group"), CLEAN.Group), name + suffix, **keywords)


@cases(
    Case("named in errors", CASES / "clean.csv.gz", stops("clean.csv.gz", "kind"), target="kind"),
    Case("cut.gz", (CASES / "clean.csv.gz").read_bytes()[:-30], stops("cut.gz")),
    Case("two.zip", zipped({"first": "1", "second": "2"}), stops("two.zip", "first", "second")),
)
def test_compressed_files_that_cannot_be_read(case):
    case.check()


def npz(**arrays):
    return lambda path: np.savez(path, **arrays)


def mat(**arrays):
    return lambda path: savemat(path, arrays)


@cases(
    Case("plain.npz", npz(y=y, X=X), HAS_ROWS),
    Case("cubes.npz", npz(pictures=X.reshape(30, 2, 2), kinds=y), gives(X.reshape(30, 2, 2), y)),
    Case("one-hot.npz", npz(spectra=X, Y=np.eye(3)[y]), HAS_ROWS),
    Case("not one-hot.npz", npz(X=X, y=np.ones((30, 2))), stops("not one-hot.npz")),
    Case("objects.npz", npz(X=X, y=y.astype(object)), stops("objects.npz", "code")),
    Case("plain.npy", lambda path: np.save(path, FRAME.to_numpy()), HAS_ROWS),
    Case("plain.mat", mat(fea=X, gnd=y[:, None] * 1.0), HAS_ROWS),
    Case("columns.mat", mat(X=X.T, Y=y.astype(str).astype(object)), HAS_ROWS),
    Case("one-hot.mat", mat(X=X.T, targets=2 * np.eye(3)[y].T - 1), HAS_ROWS),
    Case("cplx.mat", FORMATS / "cplx.mat", stops("cplx.mat", "complex")),
)
def test_arrays(case):
    case.check()


def test_labels_can_be_a_second_file_and_sparse_rows_stay_sparse():
    matrix, labels = documents(20, 50)
    np.save("y.npy", labels)
    np.save("X.npy", matrix.toarray())
    sparse.save_npz("X.npz", matrix.tocoo())
    check(Path("X.npy"), gives(matrix.toarray(), labels), target="y.npy")
    assert sparse.issparse(check(Path("X.npz"), gives(matrix.toarray(), labels), target="y.npy").X)
    assert "--target" in error_from("fit", "X.npz")


def test_matlab_objects_get_the_way_to_save_them(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    handle = matrix(13, element(5, struct.pack("<ii", 1, 1)), element(1, b""), element(6, bytes(4)))
    strings = matrix(17, *(element(1, word) for word in (b"y", b"MCOS", b"string")), handle)
    savemat(path := tmp_path / "a.mat", {"X": X.round()})
    path.write_bytes(path.read_bytes() + strings)
    check(path, stops("a.mat", "cellstr"))


def test_an_array_of_channels_keeps_its_shape(tmp_path):
    rows, labels = bursts(20, length=40, n_channels=2)
    np.savez(tmp_path / "a.npz", X=rows.reshape(20, 2, 40), y=labels)
    data = ksda.read(tmp_path / "a.npz")
    model = ksda.KSDA(effort="quick").fit(data.X, data.y)
    assert (data.X.shape, model.sample_shape_) == ((20, 2, 40), (2, 40))
    with pytest.raises(ValueError, match=r"\(40, 2\).*\(2, 40\)"):
        model.predict(data.X.transpose(0, 2, 1))


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_stays_sparse_and_its_columns_stay_in_place_in_the_next_file(first):
    matrix, labels = documents(20, 50)
    dump_svmlight_file(matrix.toarray(), labels, "train", zero_based=not first)
    assert sparse.issparse(check(Path("train"), gives(matrix.toarray(), labels)).X)
    found = scores(model := fitted("train"), write("new.txt", f"0 {3 + first}:2 90:1\n"))
    np.testing.assert_allclose(
        found, ksda.load(model).transform(sparse.csr_array(2 * np.eye(50)[[3]])), atol=1e-5
    )


def indexed(index, name):
    return FRAME.set_axis(pd.Index(index, name=name))


PARTS = {f"part.{n}.parquet": FRAME[2 * n :][:2].to_parquet for n in range(15)} | {"_SUCCESS": ""}
BY_CLASS = FRAME.sort_values("label", kind="stable")
LISTS = pd.DataFrame({"a": X[:, 0], "label": y, "spectrum": list(X[:, 1:])})
TUBES = pd.array([None if row == 4 else 10**17 + 1 + row for row in range(30)], "Int64")
HAS_TUBES = gives(X, y, ids=[str(tube).replace("<NA>", "") for tube in TUBES])
CODES = pd.DataFrame(
    {"code": pd.Categorical(list("12312") * 6), "lot": pd.Categorical([7, 9] * 15)}
)


@cases(
    Case("plain.parquet", indexed(np.arange(30) ** 2, None).to_parquet, IS_FRAME),
    Case(
        "an index is an id.pq",
        indexed(np.arange(30) ** 2 / 7, "scan").to_parquet,
        gives(X, y, says=["scan"]),
    ),
    Case("long ids.parquet", indexed(TUBES, "tube").to_parquet, HAS_TUBES),
    Case("long ids.csv", indexed(TUBES, "tube").to_csv, HAS_TUBES),
    Case("parts", PARTS, IS_FRAME),
    Case(
        "a part that differs",
        PARTS | {"part.15.parquet": FRAME.drop(columns="a").to_parquet},
        stops("part.15.parquet"),
    ),
    Case(
        "by class.parquet",
        lambda path: FRAME.to_parquet(path, partition_cols=["label"]),
        gives(BY_CLASS[list("abcd")], BY_CLASS.label),
    ),
    Case(
        "lists.parquet",
        LISTS.to_parquet,
        gives(X, y, names=["a", "spectrum_0", "spectrum_1", "spectrum_2"]),
    ),
    Case(
        "ragged.parquet",
        LISTS.assign(spectrum=[*X[1:], X[0, :2]]).to_parquet,
        stops("spectrum", 4, 2),
    ),
    Case("categories.parquet", CODES.assign(label=y).to_parquet, gives(CODES.astype(str), y)),
    Case(
        "a log that adds",
        {"part-0.parquet": FRAME.to_parquet, "_delta_log/0.json": '{"add": {}}'},
        IS_FRAME,
    ),
    Case("a log that removes", FORMATS / "delta", stops("Delta", WAY_ON)),
)
def test_parquet(case):
    case.check()


ARFF = "@relation r\n@attribute fat real\n@attribute class {a,'b %'}\n@data\n"
QUOTED = (
    "@RELATION x\n@ATTRIBUTE class {'a, b',\"it's\"}\n@attribute 'höhe cm' REAL\n"
    "@attribute dose {0,1}\n@attribute id string\n@DATA\n% remark\n"
    "'a, b', 1.5, 1, p\n\"it's\",?,0,q\n{0 'it\\'s', 2 1, 3 r}\n{1 4, 3 s}\n"
)
KEEL = "@relation r\n@attribute type {a a, b}\n@attribute p real [0, 9]\n@attribute q real\n"
KEEL += "@inputs p\n@outputs type\n@data\n"
ORANGE = "\n1\t~\t3\n" + "0\ta\t~\n1\tb\t0.5\n0\ta\t2\n1\tb\t3\n" * 3
TWO = [*"ab"] * 20


def begins(*row):
    return lambda data: data.X.iloc[0].tolist() == list(row)


@cases(
    Case(
        "quotes, gaps and sparse rows.txt",
        QUOTED,
        gives(
            pd.DataFrame({"höhe cm": [1.5, np.nan, 0, 4], "dose": [*"1010"]}),
            ["a, b", "it's", "it's", "a, b"],
        ),
    ),
    Case(
        "remarks.arff",
        ARFF + "1.5,a % 1 99\n2,'b %'\n{0 4, 1 a}% 0 99\n",
        gives([1.5, 2, 4], ["a", "b %", "a"]),
    ),
    Case("spaces.arff", ARFF + "1.5 a\n2\t'b %'\n", gives([1.5, 2], ["a", "b %"])),
    Case(
        "an integer with a fraction.arff",
        ARFF.replace("real", "integer") + "1.5,a\n2,'b %'\n",
        gives([1.5, 2], ["a", "b %"]),
    ),
    Case("a share.arff", ARFF + "1.5,a\n2,10%\n", stops("10%", 6)),
    Case("a weight.arff", ARFF + "1.5,a,{2}\n", stops("a weight.arff", 5)),
    Case("an open list.arff", ARFF.replace("{a,", "{" + "a," * 60 + "'"), stops(3)),
    Case(
        "keel.dat",
        KEEL + "a a, 0.5, 1\nb, <null>, 2\nb, 4, 1\n" * 2,
        gives([0.5, np.nan, 4] * 2, ["a a", "b", "b"] * 2, names="p"),
    ),
    *(
        Case(
            f"orange {n}.tab", header + ORANGE, gives([np.nan, 0.5, 2, 3] * 3, "ab" * 6, names="p")
        )
        for n, header in enumerate(
            ["i#leak\tc#type\tp", "leak\ttype\tp\niC\tcD\tC", "leak\ttype\tp\nc\td\tc\ni\tclass\t"]
        )
    ),
    *(
        Case(name, FORMATS / name, gives(y=TWO, names="pqs", such_that=begins(0.126, -0.132, 0.64)))
        for name in ("comment.arff", "sparsecomment.arff")
    ),
    *(
        Case(
            name,
            FORMATS / name,
            gives(y=TWO, names=["p", "q", "sex"], such_that=begins(0.126, -0.132, "m")),
        )
        for name in ("flags1.tab", "flags2.tab")
    ),
    Case("tilde.tab", FORMATS / "tilde.tab", gives(y=TWO[6:], names="pq")),
    Case("undeclared.arff", FORMATS / "undeclared.arff", stops("undeclared.arff", 7)),
)
def test_arff_and_orange(case):
    case.check()


@pytest.mark.parametrize(
    ("target", "labels"),
    [(None, "x" * 6 + "y" * 6), ("tissue.1", ["a1", "b1"] * 6), ("tissue ch2", ["a2", "b2"] * 6)],
)
def test_each_of_geos_keys_can_be_the_target(target, labels):
    rows = [
        ["!Sample_geo_accession", *GENES.index],
        ["!Sample_characteristics_ch1", *["tissue: x"] * 6, *["tissue: y"] * 6],
        ["!Sample_characteristics_ch1", *["tissue: a1", "tissue: b1"] * 6],
        ["!Sample_characteristics_ch2", *["tissue: a2", "tissue: b2"] * 6],
    ]
    text = "".join("\t".join(row) + "\n" for row in rows) + "!series_matrix_table_begin\n"
    check(
        text + GENES.T.to_csv(sep="\t", index_label="ID_REF"),
        gives(GENES, labels),
        "a.txt",
        target=target or "tissue",
    )


def test_h5ad_keeps_its_names_its_sheet_and_its_layers():
    cells = anndata.AnnData(GENES, CELLS, layers={"twice": sparse.csc_matrix(2 * GENES.to_numpy())})
    expected = gives(
        GENES, CELLS["type"], ids=GENES.index, sheet={"sex of sample": "1" * 6 + "2" * 6}
    )
    check(cells.write_h5ad, expected, "a.h5ad", target="type")
    check(Path("a.h5ad"), gives(2 * GENES.to_numpy()), target="type", sheet="twice")
    check(Path("a.h5ad").read_bytes()[:-500], stops("cut.h5ad"), "cut.h5ad")


@cases(
    Case("m.mtx", FORMATS / "m.mtx", stops("m.mtx", "Matrix Market", WAY_ON)),
    Case("t.biom", FORMATS / "t.biom", stops("t.biom", "biom convert")),
    Case("b.biom", b"\x89HDF\r\n\x1a\n\0", stops("b.biom", "biom convert")),
    Case("a.bin", b"\x89HDF\r\n\x1a\n\0", stops("a.bin", "HDF5")),
    Case("a.json", '[{"a": 1}]', stops("a.json")),
    Case("a.mp3", b"ID3\4\0", stops("a.mp3", "ffmpeg")),
    Case("any other suffix.out", FRAME, IS_FRAME),
)
def test_unread_formats_are_named(case):
    case.check()


def test_a_sparse_h5ad_is_matched_by_its_genes_names():
    def saved(genes):
        cells = anndata.AnnData(genes, CELLS[["type"]])
        cells.X = sparse.csr_matrix(genes.to_numpy())
        return cells.write_h5ad

    genes, first = GENES.where(GENES.median() < GENES, 0), GENES.columns[0]
    data = check(saved(genes), gives(genes, CELLS["type"], ids=GENES.index), "a.h5ad")
    check(Path("a.h5ad"), gives(genes.drop(columns=first)), ignore=first)
    model = fitted("a.h5ad")
    expected = ksda.load(model).transform(data.X)
    for new in ("a.h5ad", write("b.h5ad", saved(genes.iloc[:, ::-1])), write("c.csv", genes)):
        np.testing.assert_allclose(scores(model, new), expected, atol=1e-4)
    other = write("other.csv", genes[::-1].add_prefix("x").to_csv(index_label="id"))
    assert_values(read(["a.h5ad", other]).X["a"], genes)
