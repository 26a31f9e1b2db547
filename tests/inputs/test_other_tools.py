"""Files from R, AnnData and other tools, and those that were once misread without a word."""

import re
import zipfile
from contextlib import suppress

import anndata
import numpy as np
import pandas as pd
import pytest
import rdata
import tifffile
from rdata.conversion import to_r
from scipy import sparse
from scipy.io import savemat

from ksda._utils.validation import InputError
from ksda.inputs import guards
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.formats import h5ad
from ksda.inputs.formats.own_process import read_apart
from ksda.inputs.samples.photo import Photo
from ksda.inputs.sheet import Hints
from tests.instrument_files import CELLS, GENES, write_sample

LABELS = list("ab") * 6


def read(path, text=None, target=None, **hints):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_dataset(path, Roles(target), Hints(**hints))


def assert_holds_genes(data):
    values = data.features.toarray() if sparse.issparse(data.features) else data.features
    np.testing.assert_array_equal(values, GENES)
    assert (data.schema.encoding.names, data.y.tolist()) == (list(GENES), LABELS)
    assert data.ids.tolist() == list(GENES.index)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad_keeps_its_names_and_its_sheet(form, tmp_path, monkeypatch):
    # Starting a process for each would be slow. The next test does.
    monkeypatch.setattr(h5ad, "read_apart", lambda _, path, kind, layer: h5ad._load(path, layer))
    cells = anndata.AnnData(form(GENES.to_numpy()), CELLS, pd.DataFrame(index=GENES.columns))
    cells.layers["twice"] = 2 * GENES.to_numpy()
    cells.write_h5ad(path := tmp_path / "a.h5ad")
    assert_holds_genes(data := read(path, target="type"))
    assert sparse.issparse(data.features) == (form is not np.asarray)
    assert data.sheet["sex of sample"].tolist() == ["1"] * 6 + ["2"] * 6
    np.testing.assert_array_equal(read(path, target="type", sheet="twice").features, 2 * GENES)
    monkeypatch.setattr(guards, "MOST_FILE_BYTES", 500)
    with pytest.raises(InputError, match=r"a\.h5ad unpacks to"):
        read(path)


def test_h5ad_is_read_in_a_process_that_may_crash(tmp_path, monkeypatch):
    write_sample(path := tmp_path / "a.h5ad")
    assert_holds_genes(read(path, target="type"))
    (tmp_path / "crashing.py").write_text("import os; os._exit(139)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match=r"a\.h5ad cannot be read as HDF5: it is damaged"):
        read_apart("crashing", path, "HDF5")


def test_a_truncated_h5ad_is_refused_by_name(tmp_path):
    write_sample(path := tmp_path / "a.h5ad")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.h5ad cannot be read as an \.h5ad file"):
        h5ad._load(path, "X")


def write_r(path, objects):
    """rdata writes no names for a matrix, nor dates, so such objects come with their attributes."""

    class Converter(to_r.ConverterFromPythonToR):
        def convert_to_r_object(self, data):
            if isinstance(data, tuple):
                item = super().convert_to_r_object(data[0])
                return to_r.build_r_object(
                    item.info.type,
                    value=item.value,
                    attributes=self.convert_to_r_attributes(data[1]),
                    is_object="class" in data[1],
                )
            return super().convert_to_r_object(data)

    kind = "rds" if path.suffix == ".rds" else "rda"
    converted = Converter().convert_to_r_data(objects, file_type=kind)
    rdata.unparser.unparse_file(path, converted, file_type=kind)
    return path


def r_matrix(frame):
    names = [np.array(list(names)) for names in frame.axes]
    return frame.to_numpy().ravel("F"), {"dim": np.array(frame.shape, np.int32), "dimnames": names}


@pytest.mark.parametrize(
    ("name", "objects"),
    [
        ("frame.rds", GENES.assign(type=CELLS["type"])),
        ("list.rda", {"study": {"genes": r_matrix(GENES), "type": CELLS["type"].array}}),
        (
            "turned.RData",
            {"counts": r_matrix(GENES.T), "type": np.array(LABELS), "n": np.arange(5.0)},
        ),
        ("shuffled.rds", {"counts": r_matrix(GENES.T), "cells": CELLS[::-1]}),
        (
            "frames.rds",
            {"data": GENES.T, "cells": CELLS[::-1].reset_index().astype({"index": object})},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_r_files(name, objects, tmp_path):
    assert_holds_genes(read(write_r(tmp_path / name, objects), target="type"))


def test_an_r_matrix_is_turned_to_fit_its_metadata(tmp_path):
    CELLS[["type"]].to_csv(sheet := tmp_path / "sheet.csv")
    assert_holds_genes(read(write_r(tmp_path / "a.rds", r_matrix(GENES.T)), metadata=sheet))


def test_an_r_frame_with_a_matrix_a_date_and_gaps(tmp_path):
    columns = {
        "genes": r_matrix(GENES),
        "day": (19000.0 + np.arange(12), {"class": "Date"}),
        "dose": np.ma.masked_equal(np.arange(12, dtype=np.int32) % 5, 4),
        "type": (
            np.ma.masked_equal(np.int32([0, *[2, 1] * 5, 2]), 0),
            {"class": "factor", "levels": np.array(["a", "b"])},
        ),
    }
    described = {
        "names": np.array(list(columns)),
        "class": "data.frame",
        "row.names": np.array(list(GENES.index)),
    }
    data = read(write_r(tmp_path / "a.rds", (list(columns.values()), described)))
    assert (data.schema.encoding.names, data.y.tolist()) == ([*GENES, "dose"], LABELS[1:])
    np.testing.assert_array_equal(data.features[:4], np.c_[GENES[1:5], [1, 2, 3, np.nan]])
    described["names"][1] = "dose"
    with pytest.raises(InputError, match="uses a name twice"):
        read(write_r(tmp_path / "a.rds", (list(columns.values()), described)))


def test_r_files_without_one_table_are_refused(tmp_path):
    path = write_r(tmp_path / "a.rda", {"train": CELLS, "test": GENES.assign(type=CELLS["type"])})
    with pytest.raises(InputError, match="with --sheet: train, test"):
        read(path)
    assert_holds_genes(read(path, sheet="test"))
    with pytest.raises(InputError, match="holds no data frame or matrix"):
        read(write_r(path, {"a": np.arange(3.0)}))


ARFF = "@relation r\n@attribute fat% real % g\n@attribute class {a,'b %',10%} % c\n@data\n"


@pytest.mark.parametrize("row", ["{0},{1} % 1 99", "{0},{1}", "{{0 {0}, 1 {1}}}% 0 99"])
def test_arff_comments_begin_anywhere(row, tmp_path):
    rows = [row.format(n / 2, label) for n, label in enumerate(["a", "'b %'", "10%"] * 4)]
    data = read(tmp_path / "a.arff", ARFF + "\n".join(rows))
    assert (data.features[:3, 0].tolist(), data.y[:3].tolist()) == (
        [0, 0.5, 1],
        ["a", "b %", "10%"],
    )
    with pytest.raises(InputError, match="line 6: 'c' is not among the values"):
        read(tmp_path / "a.arff", ARFF + "1,a\n2,c\n")


def test_keel_names_its_inputs_and_its_output(tmp_path):
    header = "@relation r\n@attribute type {a a, b}\n@attribute p real [0, 9]\n@attribute q real\n"
    rows = "a a, 0.5, 1\nb, <null>, 2\n" * 6
    data = read(tmp_path / "a.dat", f"{header}@inputs p\n@outputs type\n@data\n{rows}")
    assert (data.schema.encoding.names, data.y[:2].tolist()) == (["p"], ["a a", "b"])


@pytest.mark.parametrize(
    "header",
    ["i#leak\tc#type\tp", "leak\ttype\tp\niC\tcD\tC", "leak\ttype\tp\nc\td\tc\ni\tclass\t"],
)
def test_oranges_flags_and_gaps(header, tmp_path):
    data = read(tmp_path / "a.tab", header + "\n1\t~\t3\n" + "0\ta\t~\n1\tb\t0.5\n" * 6)
    assert (data.schema.encoding.names, data.y.tolist()) == (["p"], LABELS)
    np.testing.assert_equal(data.features[:2, 0], [np.nan, 0.5])


def test_each_of_geos_keys_can_be_the_target(tmp_path):
    rows = {
        "!Sample_geo_accession": GENES.index,
        "!Sample_characteristics_ch1": ["tissue: x"] * 6 + ["tissue: y"] * 6,
        "!Sample_characteristics_ch1 ": [f"tissue: {label}1" for label in LABELS],
        "!Sample_characteristics_ch2": [f"tissue: {label}2" for label in LABELS],
    }
    text = "".join("\t".join([key.strip(), *cells]) + "\n" for key, cells in rows.items())
    text += "!series_matrix_table_begin\n" + GENES.T.to_csv(sep="\t", index_label="ID_REF")
    firsts = [
        read(tmp_path / "a.txt", text, name).y[0] for name in (None, "tissue.1", "tissue ch2")
    ]
    assert firsts == ["x", "a1", "a2"]


def formulas(path, value, prefix):
    """A workbook whose first column is formulas, as a program that cannot calculate saves them."""
    pd.DataFrame({"p": [77] * 12, "q": GENES["CD4"].array, "type": LABELS}).to_excel(
        path, index=False
    )
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = parts[name := "xl/worksheets/sheet1.xml"].replace("<v>77</v>", f"<f>B2</f>{value}")
    if prefix:
        sheet = re.sub(r"<(/?)(?=[a-z])", r"<\1x:", sheet).replace("xmlns=", "xmlns:x=")
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in (parts | {name: sheet}).items():
            archive.writestr(member, text)
    return path


@pytest.mark.parametrize("prefix", [False, True])
def test_formulas_that_were_never_computed_are_refused(prefix, tmp_path):
    for value in ("", "<v></v>", "<v>0</v>"):
        with pytest.raises(InputError, match="cell A2: the formula has no saved value"):
            read(formulas(tmp_path / "a.xlsx", value, prefix))
    assert read(formulas(tmp_path / "a.xlsx", "<v>3</v>", prefix)).features[0, 0] == 3


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "i4", "f4"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_a_grey_tiff_is_read_rightly_or_refused(dtype, photometric, tmp_path):
    top, photo = {"u1": 255, "f4": 1}.get(dtype, 65535), Photo(tmp_path / "a.tif")
    values = (np.arange(12).reshape(3, 4, 1) * top / 30).astype(dtype)
    values[0, 0] = 2**31 + 2**20 if dtype == "u4" else 0
    expected = values / top if photometric == "minisblack" else 1 - values / top
    n_read = 0
    for order, compression in [("<", None), ("<", "zlib"), (">", None), (">", "zlib")]:
        options = {"byteorder": order, "compression": compression, "photometric": photometric}
        tifffile.imwrite(photo.path, values[..., 0], **options)
        with suppress(InputError):
            np.testing.assert_allclose(photo.pixels((3, 4, 1)), expected.ravel(), 1e-6, 1e-6)
            whole = np.asarray(photo)
            np.testing.assert_allclose(whole / (255 if dtype == "u1" else 1), expected, 1e-6, 1e-6)
            n_read += 1
    assert n_read >= 2 or (photometric == "miniswhite" and dtype in ("i2", "u4", "i4"))


def test_images_that_would_lose_a_part_are_refused(tmp_path):
    path, pixels = tmp_path / "a.tif", np.ones((5, 6, 4), np.uint8)
    tifffile.imwrite(path, pixels, photometric="rgb", extrasamples=["unspecified"])
    with pytest.raises(InputError, match="has 4 bands"):
        np.asarray(Photo(path))
    tifffile.imwrite(path, pixels.T[:, :, :2], imagej=True, truncate=True)
    with pytest.raises(InputError, match="has 4 pages"):
        np.asarray(Photo(path))
    path.write_bytes(b"P6 2 2 65535\n" + bytes(24))
    with pytest.raises(InputError, match="16-bit colour"):
        np.asarray(Photo(path))


def test_parquet_keeps_categories_and_heeds_a_log(tmp_path):
    frame = pd.DataFrame(
        {"site": pd.Categorical(list("123") * 4), "lot": pd.Categorical([7, 9] * 6)}
    )
    frame.assign(type=LABELS).to_parquet(tmp_path / "part-0.parquet")
    (log := tmp_path / "_delta_log" / "0.json").parent.mkdir()
    log.write_text('{"add": {}}')
    assert read(tmp_path).schema.encoding.n_numeric == 0
    log.write_text('{"remove": {}}')
    with pytest.raises(InputError, match="is a Delta table"):
        read(tmp_path)


def test_a_complex_matrix_is_not_passed_over(tmp_path):
    savemat(
        tmp_path / "a.mat", {"X": 1j * GENES.to_numpy(), "coords": GENES.to_numpy(), "y": LABELS}
    )
    with pytest.raises(InputError, match="'X' holds complex numbers"):
        read(tmp_path / "a.mat")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "%%MatrixMarket matrix coordinate\n1 1 1\n", "Matrix Market"),
        ("a.biom", '{"id": null, "format": "Biological Observation Matrix"}', "biom convert"),
        ("b.biom", b"\x89HDF\r\n\x1a\n\0", "biom convert"),
        ("a.bin", b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        ("a.json", '[{"a": 1}]', "JSON"),
        ("a.mp3", b"ID3\4\0", "ffmpeg"),
    ],
)
def test_unread_formats_are_named(name, content, message, tmp_path):
    with pytest.raises(InputError, match=f"{name} cannot be read, as it is .*{message}"):
        read(tmp_path / name, content)
    assert_holds_genes(read(tmp_path / name, GENES.assign(type=LABELS).to_csv()))
