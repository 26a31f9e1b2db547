"""The same table in every other format."""

import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from ksda._utils import scratch
from ksda._utils.errors import InputError
from ksda.data.sheet import Hints
from ksda.tables.dataset import Roles, read_dataset
from ksda.tables.formats import arrays, parquet
from tests.samples import blobs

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
    np.testing.assert_allclose(data.X, X, rtol=1e-14)
    np.testing.assert_array_equal(data.y, y)


@pytest.mark.parametrize("name", ["plain.parquet", "plain.npy"])
def test_large_input_goes_to_disk_in_blocks(tmp_path, name, monkeypatch):
    monkeypatch.setattr(scratch, "MOST_BYTES_IN_MEMORY", 100)
    for source in (arrays, parquet):
        monkeypatch.setattr(source, "BLOCK_CELLS", 35)
    WRITERS[name](tmp_path / name)
    data = read_dataset(tmp_path / name, Roles())
    assert isinstance(data.X, np.memmap)
    np.testing.assert_array_equal(np.c_[data.X, data.y], FRAME)


def test_labels_can_be_a_second_npy_file(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    data = read_dataset(tmp_path / "X.npy", Roles(str(tmp_path / "y.npy")))
    np.testing.assert_array_equal(np.c_[data.X, data.y], FRAME)


def test_a_remark_beside_the_header_is_not_the_target(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([*FRAME.columns, None, "checked in May"])
    for row in FRAME.itertuples(index=False):
        book.active.append(row)
    book.save(tmp_path / "remark.xlsx")
    data = read_dataset(tmp_path / "remark.xlsx", Roles())
    assert (data.target, data.encoder.names) == ("label", list("abcd"))
    named = read_dataset(tmp_path / "remark.xlsx", Roles("label", ignore=["checked in May"]))
    assert named.left_out["checked in May"] == "ignored"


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
    assert (data.y.tolist(), data.encoder.names) == (list("aabb"), ["400", "410"])
    np.testing.assert_array_equal(data.X, [[1, 2.5], [3, np.nan], [5, 6], [2, 1]])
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
    assert (data.y.tolist(), data.encoder.picture, data.groups.tolist()) == (
        list("aab"),
        (8, 4, 1),
        [0, 0, 1],
    )
    np.testing.assert_allclose(data.X, np.outer([1, 0.2, 0], np.ones(32)))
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
