"""The same table in every other format."""

import struct
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from ksda._utils.validation import InputError
from ksda.inputs.files.new_rows import read_new_rows
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.formats import arrays, parquet
from ksda.inputs.sheet import Hints
from tests.samples import blobs, documents

X, y = blobs(30)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
WRITERS = {
    "plain.xlsx": lambda path: FRAME.to_excel(path),
    "offset.xlsx": lambda path: FRAME.to_excel(path, startrow=3, startcol=2, index=False),
    "text.xlsx": lambda path: FRAME.astype(str).to_excel(path, index=False),
    "plain.parquet": lambda path: FRAME.set_axis(np.arange(30) ** 2).to_parquet(path),
    "indexed.parquet": lambda path: FRAME.set_axis(
        pd.Index(np.arange(30) ** 2, name="id")
    ).to_parquet(path),
    "plain.npz": lambda path: np.savez(path, y=y, X=X, names=list("abcd")),
    "cubes.npz": lambda path: np.savez(path, pictures=X.reshape(30, 2, 2), kinds=y),
    "plain.npy": lambda path: np.save(path, FRAME.to_numpy()),
    "plain.mat": lambda path: savemat(path, {"fea": X, "gnd": y[:, None] * 1.0}),
    "columns.mat": lambda path: savemat(path, {"X": X.T, "Y": y.astype(str).astype(object)}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = read_dataset(tmp_path / name, Roles())
    np.testing.assert_allclose(data.features, X, rtol=1e-14)
    np.testing.assert_array_equal(data.y, y)


@pytest.mark.parametrize("name", ["plain.parquet", "plain.npy"])
def test_large_input_goes_to_disk_in_blocks(tmp_path, name, monkeypatch):
    monkeypatch.setattr("ksda._utils.arrays.MOST_BYTES_IN_MEMORY", 100)
    for source in (arrays, parquet):
        monkeypatch.setattr(source, "BLOCK_CELLS", 35)
    WRITERS[name](tmp_path / name)
    data = read_dataset(tmp_path / name, Roles())
    assert isinstance(data.features, np.memmap)
    np.testing.assert_array_equal(np.c_[data.features, data.y], FRAME)


def test_labels_can_be_a_second_npy_file(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    data = read_dataset(tmp_path / "X.npy", Roles(str(tmp_path / "y.npy")))
    np.testing.assert_array_equal(np.c_[data.features, data.y], FRAME)


def test_a_remark_beside_the_header_is_not_the_target(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([*FRAME.columns, None, "checked in May"])
    for row in FRAME.itertuples(index=False):
        book.active.append(row)
    book.save(tmp_path / "remark.xlsx")
    data = read_dataset(tmp_path / "remark.xlsx", Roles())
    assert (data.schema.options.target, data.schema.encoding.names) == ("label", list("abcd"))
    named = read_dataset(tmp_path / "remark.xlsx", Roles("label", ignore=["checked in May"]))
    assert named.remarks.left_out["checked in May"] == "ignored"


def test_a_workbook_with_notes_a_title_and_merged_labels(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Trial 4"],
        [],
        ["kind", 400, 410],
        ["a", 1, "2,5"],
        [None, 3, "n/a"],
        ["b", 5, 6],
        ["b", 2, 1],
    ):
        sheet.append(row)
    sheet.merge_cells("A4:A5")
    book.save(path := tmp_path / "book.xlsx")
    data = read_dataset(path, Roles("kind"))
    assert (data.y.tolist(), data.schema.encoding.names) == (list("aabb"), ["400", "410"])
    np.testing.assert_array_equal(data.features, [[1, 2.5], [3, np.nan], [5, 6], [2, 1]])
    with pytest.raises(InputError, match="no sheet 'Results', only Sheet, Data"):
        read_dataset(path, Roles(), Hints(sheet="Results"))
    sheet["XFD1000000"] = 1
    book.save(path)
    with pytest.raises(InputError, match="stray cell"):
        read_dataset(path, Roles())


def test_images_of_mixed_sizes_and_depths(tmp_path):
    for name, size, value in (
        ("a/1.png", 8, np.uint8(255)),
        ("a/2.tif", 8, np.uint16(13107)),
        ("b/x/3.jpg", 20, np.uint8(0)),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((size, size // 2), value)).save(tmp_path / name)
    (tmp_path / "a" / "Thumbs.db").write_text("")
    data = read_dataset(tmp_path, Roles(groups="folder"))
    assert (data.y.tolist(), data.schema.options.picture, data.groups.tolist()) == (
        list("aab"),
        (8, 4, 1),
        ["a", "a", "b/x"],
    )
    np.testing.assert_allclose(data.features, np.outer([1, 0.2, 0], np.ones(32)))
    (tmp_path / "b" / "4.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"4\.png cannot be read as an image"):
        read_dataset(tmp_path, Roles())


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=y.astype(object))
    with pytest.raises(InputError, match="could run code"):
        read_dataset(tmp_path / "data.npz", Roles())


def test_a_missing_extra_gets_its_command(tmp_path, monkeypatch):
    FRAME.to_excel(tmp_path / "data.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r'pip install "\.\[formats\]"'):
        read_dataset(tmp_path / "data.xlsx", Roles())


def read(path, **roles):
    return read_dataset(path, Roles(**roles))


def assert_same_rows(data):
    np.testing.assert_allclose(data.features, X, rtol=1e-14)
    np.testing.assert_array_equal(data.y, y)


def test_a_stored_index_is_an_id_whatever_its_name(tmp_path):
    FRAME.set_axis(pd.Index(np.arange(30) ** 2 / 7, name="scan")).to_parquet(tmp_path / "a.pq")
    assert_same_rows(data := read(tmp_path / "a.pq"))
    assert data.remarks.left_out == {"scan": "an ID"}


def test_a_folder_of_parquet_parts(tmp_path):
    for part in range(15):
        FRAME[2 * part :][:2].to_parquet(tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_same_rows(read(tmp_path))
    FRAME.drop(columns="a").to_parquet(tmp_path / "part.15.parquet")
    with pytest.raises(InputError, match=r"part\.15\.parquet has other columns"):
        read(tmp_path)


def test_a_folder_partitioned_by_class(tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet", partition_cols=["label"])
    data = read(tmp_path / "table.parquet")
    np.testing.assert_array_equal(
        np.c_[data.features, data.y], FRAME.sort_values("label", kind="stable")
    )


def test_a_column_of_lists_becomes_columns(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "label": y, "spectrum": list(X[:, 1:])})
    frame.to_parquet(tmp_path / "a.parquet")
    assert_same_rows(data := read(tmp_path / "a.parquet"))
    assert data.schema.encoding.names == ["a", "spectrum_0", "spectrum_1", "spectrum_2"]
    frame.assign(spectrum=[*X[1:], X[0, :2]]).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'spectrum' holds lists of 4 and of 2"):
        read(tmp_path / "a.parquet")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_long_ids_with_gaps_keep_their_digits(suffix, tmp_path):
    ids = [None if row == 4 else 10**17 + 1 + row for row in range(30)]
    frame = FRAME.set_axis(pd.Index(ids, "Int64", name="tube"))
    (frame.to_csv if suffix == ".csv" else frame.to_parquet)(tmp_path / f"a{suffix}")
    assert_same_rows(data := read(tmp_path / f"a{suffix}"))
    assert data.ids.tolist() == [str(number or "") for number in ids]


def test_one_hot_labels_are_decoded(tmp_path):
    np.savez(tmp_path / "a.npz", spectra=X, Y=np.eye(3)[y])
    savemat(tmp_path / "a.mat", {"X": X.T, "targets": 2 * np.eye(3)[y].T - 1})
    for name in ("a.npz", "a.mat"):
        assert_same_rows(read(tmp_path / name))
    np.savez(tmp_path / "a.npz", X=X, y=np.ones((30, 2)))
    with pytest.raises(InputError, match="not one-hot"):
        read(tmp_path / "a.npz")


def test_matlab_objects_get_the_way_to_save_them(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    handle = matrix(13, element(5, struct.pack("<ii", 1, 1)), element(1, b""), element(6, bytes(4)))
    strings = matrix(17, *(element(1, word) for word in (b"y", b"MCOS", b"string")), handle)
    savemat(path := tmp_path / "a.mat", {"X": X.round()})
    path.write_bytes(path.read_bytes() + strings)
    with pytest.raises(InputError, match=r"y = cellstr\(y\)"):
        read(path)


def test_formulas_without_a_saved_value_are_refused_on_the_sheet_that_is_read(tmp_path):
    # XlsxWriter, which pandas prefers if it is installed, would save a value of 0.
    with pd.ExcelWriter(path := tmp_path / "a.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="values", index=False)
        FRAME.assign(c="=A2+B2").to_excel(book, sheet_name="formulas", index=False)
    assert_same_rows(read(path))
    with pytest.raises(InputError, match="cell C2: the formula has no saved value"):
        read_dataset(path, Roles(), Hints(sheet="formulas"))


def test_merged_cells_in_ods(tmp_path):
    def cell(value, more=""):
        if value is None:
            return "<table:covered-table-cell/>"
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{kind}" {more}>{text}</table:table-cell>'

    rows = [
        cell("x") + cell("kind"),
        cell(1.5) + cell("a", 'table:number-rows-spanned="2"'),
        cell(2.5) + cell(None),
        cell(4) + cell("b"),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="one">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read(tmp_path / "a.ods").y.tolist() == list("aab")


def test_labels_merged_across_samples_in_columns(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Sample", *"pqrs"],
        ["kind", "a", None, "b"],
        ["x", 1, 2, 3, 4],
        ["z", 5, 5, 7, 1],
    ):
        book.active.append(row)
    for cells in ("B2:C2", "D2:E2"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", target="kind").y.tolist() == list("aabb")


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_rotated_images_are_set_upright(suffix, orientation, tmp_path):
    pixels, exif = np.arange(24, dtype=np.uint8).reshape(4, 6), Image.Exif()
    exif[274] = orientation
    for name in "ab":
        (tmp_path / name).mkdir()
        stored = np.rot90(pixels, {3: 2, 6: 1, 8: 3}[orientation])
        Image.fromarray(stored).save(tmp_path / name / f"1{suffix}", exif=exif)
    np.testing.assert_allclose(255 * read(tmp_path).features[0], pixels.ravel())


def test_images_that_cannot_be_read_whole_are_refused_by_name(tmp_path):
    page = Image.new("RGB", (4, 4))
    page.save(path := tmp_path / "stack.tif", save_all=True, append_images=[page])
    with pytest.raises(InputError, match=r"stack\.tif has 2 pages"):
        read(tmp_path)
    page.save(path)
    deep = path.read_bytes().replace(struct.pack("<3H", 8, 8, 8), struct.pack("<3H", 16, 16, 16))
    path.write_bytes(deep + bytes(48))
    with pytest.raises(InputError, match=r"stack\.tif has 16-bit colour"):
        read(tmp_path)


def test_a_sparse_archive_stays_sparse(tmp_path):
    matrix, labels = documents(20)
    sparse.save_npz(tmp_path / "X.npz", matrix.tocoo())
    np.save(tmp_path / "y.npy", labels)
    data = read(tmp_path / "X.npz", target=str(tmp_path / "y.npy"))
    assert ((matrix != data.features).nnz, data.y.tolist()) == (0, labels.tolist())
    with pytest.raises(InputError, match=r"--target labels\.npy"):
        read(tmp_path / "X.npz")


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_columns_stay_in_place_in_the_next_file(first, tmp_path):
    matrix, labels = documents(20, 50)
    dump_svmlight_file(matrix.toarray(), labels, str(tmp_path / "train"), zero_based=not first)
    data = read(tmp_path / "train")
    assert ((matrix != data.features).nnz, data.y.tolist()) == (0, labels.tolist())
    (tmp_path / "new.txt").write_text(f"0 {3 + first}:2 90:1\n")
    with pytest.warns(UserWarning, match="left out 1 value"):
        (table,) = read_new_rows({"new": tmp_path / "new.txt"}, data.schema, Hints(), None)
    np.testing.assert_array_equal(table.features.toarray(), 2 * np.eye(50)[[3]])
