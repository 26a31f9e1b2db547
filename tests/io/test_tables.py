import numpy as np
import pytest

from ksda.io.tables import read_table

CLEAN = "width,höhe,class\n1.5,2,NA\n2.5,-3,007\n4,1e3,NA\n"


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Run 12\n\n" + CLEAN,
        "Run 12,,\n" + CLEAN + ",,\n",
        ",width,höhe,class\n0,1.5,2,NA\n1,2.5,-3,007\n5,4,1e3,NA\n",
    ],
)
def test_ordinary_variants_read_alike(tmp_path, content):
    table = read(tmp_path, content, target="Class")
    assert table.features == ["width", "höhe"]
    assert table.y.tolist() == ["NA", "007", "NA"]
    np.testing.assert_array_equal(table.X, [[1.5, 2], [2.5, -3], [4, 1000]])


def test_a_file_without_a_header_keeps_its_first_row(tmp_path):
    table = read(tmp_path, "a,1,2\nb,3,4\na,5,6\n", target="1")
    assert (table.y.tolist(), table.features) == (["a", "b", "a"], ["2", "3"])


def test_wavelengths_can_be_names(tmp_path):
    assert read(tmp_path, "400,410,class\n1,2,a\n3,4,b\n").features == ["400", "410"]


def test_row_numbers_are_left_out(tmp_path):
    table = read(tmp_path, "id,x,class\n" + "".join(f"{i},{i % 3},a\n" for i in range(12)))
    assert (table.features, list(table.left_out)) == (["x"], ["id"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no table"),
        ("a,b\n", "no rows"),
        (b"PK\x03\x04\0\0", "not a text file"),
        (CLEAN.replace("2.5", "2.x"), "line 3, column 'width': '2.x' is not a number"),
        (CLEAN.replace("2.5", ""), "line 3, column 'width': the cell is empty"),
        (CLEAN.replace("007", ""), "line 3: column 'class' is empty"),
        (CLEAN.replace("2.5", "2,5"), "line 3: found 4 cells"),
        (CLEAN.replace("höhe", "width"), "more than one column"),
    ],
)
def test_faults_are_located(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)
