"""CSV as people really save it."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda import KDA
from ksda._utils.validation import InputError
from ksda.inputs import cells, guards
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.sheet import Hints

HEADER, ROWS = "width,höhe,class\n", "1.5,2,NA\n2.5,-3,007\n4,1e3,NA\n0.25,7,None\n"
CLEAN = HEADER + ROWS
VALUES = [[1.5, 2], [2.5, -3], [4, 1000], [0.25, 7]]


@pytest.fixture
def read(tmp_path):
    def read(content, hints=None, **roles):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(path, Roles(**roles), hints)

    return read


def table(n_rows=12, **columns):
    columns = {name: [make(i) for i in range(n_rows)] for name, make in columns.items()}
    columns |= {
        "x": [i * i / 4 for i in range(n_rows)],
        "class": ["ab"[i % 2] for i in range(n_rows)],
    }
    return "\n".join(
        ";".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)]
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1.5", '"1,5"').replace("2.5", '"2,5"').replace("0.25", '"0,25"'),
        CLEAN.replace("1e3", '"1,000"'),
        CLEAN.replace("-3", "\u22123"),
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Run 12\n\n" + CLEAN,
        "Operator,A\n\n" + CLEAN,
        "Run 12,,\n" + CLEAN + ",,\n",
        "# made, by, hand\n# " + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# by Ann, Bob, and Cy\n" + CLEAN,
        "Cells, May\n" + CLEAN,
        CLEAN + "Source: Smith, 2020\n",
        CLEAN + "Mean,2,\nSD,1,\n",
        HEADER + "cm,kg,\n" + ROWS,
        CLEAN + "Total,1006,\n",
        CLEAN + "\nSource: the lab\n",
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "".join(
            f"{i},{line}\n" for i, line in zip(["", 0, 1, 5, 3], CLEAN.splitlines(), strict=True)
        ),
        HEADER + "".join(f'"{i}",{line}\n' for i, line in enumerate(ROWS.splitlines(), 1)),
    ],
)
def test_ordinary_variants_read_alike(read, content):
    data = read(content, target=" Class")
    assert data.schema.encoding.names == ["width", "höhe"]
    assert data.y.tolist() == ["NA", "007", "NA", "None"]
    np.testing.assert_array_equal(data.features, VALUES)


def test_a_file_without_a_header_is_read_by_position(read):
    np.testing.assert_array_equal(read(ROWS + ROWS).features, VALUES * 2)
    first = read("a,1,2\nb,3,4\na,5,6\n", target="1")
    assert (first.y.tolist(), first.schema.encoding.names) == (["a", "b", "a"], ["2", "3"])
    assert read("1,2,3,0\n2,4,6,1\n5,1,1,0\n").y.tolist() == [0, 1, 0]
    assert len(read("x,s,a\ny,s,b\nx,t,a\nx,t,b\n").y) == 4


@pytest.mark.parametrize("header", ["400,410,420,class", "0,1,2,class", "0,1,2,3"])
def test_numbers_can_be_names(read, header):
    data = read(f"{header}\n1,7,3,0\n3,4,9,1\n8,2,2,0\n")
    assert data.schema.encoding.names == header.split(",")[:3]


def test_flags_settle_what_the_file_cannot(read):
    content = "a;b;class\n1,234;1;x\n2,500;5;y\n"
    with pytest.raises(InputError, match=r"row 2, column 'a': '1,234'.*--decimal"):
        read(content)
    assert read(content, Hints(decimal=",")).features[0, 0] == 1.234
    assert read(content, Hints(decimal=".")).features[0, 0] == 1234
    assert read(
        "вес:class\n1:a\n5:b\n".encode("cp1251"), Hints(":", encoding="cp1251")
    ).schema.encoding.names == ["вес"]
    assert read("p,q,r\n" + CLEAN, Hints(header=2)).schema.encoding.names == ["width", "höhe"]


@pytest.mark.parametrize("gap", ["", "?", "n/a", "NA", " - ", "#N/A"])
def test_gaps_are_counted_and_filled_with_the_median(read, gap):
    data = read(CLEAN.replace("2.5", gap) + "9,9,\n")
    assert (dict(data.remarks.tally.missing), data.remarks.n_unlabelled) == ({"width": 1}, 1)
    model = KDA().fit(data.X, data.y)
    filled = model.transform(data.X.fillna(1.5))
    np.testing.assert_allclose(model.transform(data.X), filled)


def test_text_columns_are_encoded(read):
    data = read(
        table(
            gene=lambda i: ["AA", "Aa", ""][i % 3], ok=lambda i: i % 4 == 0, dose=lambda i: i % 2
        ),
        categorical=["dose"],
    )
    assert data.schema.encoding.features == [
        "ok",
        "x",
        "gene=",
        "gene=AA",
        "gene=Aa",
        "dose=0",
        "dose=1",
    ]
    assert data.features[1].tolist() == [0, 0.25, 0, 0, 1, 0, 1]


def test_ids_dates_and_empty_columns_are_left_out_unless_kept(read):
    content = table(
        count=lambda i: (5 * i) % 12,
        SampleID=lambda i: 7 * i,
        name=lambda i: f"s{i}",
        day=lambda i: f"2024-01-0{1 + i % 2}",
        blank=lambda i: "",
        lipid=lambda i: 7 * i,
        ID1=lambda i: i / 3,
    )
    assert list(read(content).remarks.left_out) == ["count", "SampleID", "name", "day", "blank"]
    assert read(content, keep=["count"]).schema.encoding.names == ["count", "lipid", "ID1", "x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a\n1\n2\n", "only one column"),
        (b"PK\x03\x04\0\0", "not plain text"),
        (CLEAN.replace("2.5", "2.x"), "row 3, column 'width': '2.x' is not a finite number"),
        (CLEAN.replace("2.5", "inf"), "row 3, column 'width': 'inf'"),
        (CLEAN.replace("2.5", "2,5"), "row 3: found 4 cells"),
        (CLEAN.replace("2.5,", ""), "row 3: found 2 cells"),
        (CLEAN + ROWS * 99 + "1,2,a,b,c\n", "row 402: found 5 cells"),
        (CLEAN.replace("höhe", "class"), "more than one column named 'class'"),
        (CLEAN.replace("007", "NA").replace("None", "NA"), "holds 1 class"),
        (table(note=lambda i: '"' if i in (2, 7) else "a"), "row 4: a quotation mark"),
        (table(level=lambda i: "lost" if i % 3 else i / 7), "row 3, column 'level': 'lost'"),
        (table(mass=lambda i: f"{i}.5 mg"), "end in 'mg'"),
    ],
)
def test_faults_are_located(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_repeated_measurements_with_a_unit_earn_a_warning(read):
    with pytest.warns(UserWarning, match="'mass': its numbers end in 'mg'.* 12 categories"):
        read(table(48, mass=lambda i: f"{i % 12}.5 mg"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_doses", "roles"), [(4, {}), (12, {"categorical": ["dose"]})])
def test_a_few_doses_or_declared_ones_are_categories_without_a_warning(read, n_doses, roles):
    data = read(table(48, dose=lambda i: f"{i % n_doses} mg"), **roles)
    assert sum(name.startswith("dose=") for name in data.schema.encoding.features) == n_doses


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(guards, "MOST_FILE_BYTES", 20)
    with pytest.raises(InputError, match=r"the limit is 20.*Parquet"):
        read(CLEAN)


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_digits_read_back(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert cells.number(text, marks[1]) == cents / 100
    assert cells.decimal_mark([text]) == marks[1]


def test_a_counter_with_gaps_is_still_an_id(read):
    assert list(
        read(table(30, animal=lambda i: i + i // 9).replace(";b\n", ";\n", 1)).remarks.left_out
    ) == ["animal"]


def test_a_label_seen_only_in_the_first_row_marks_a_header(read):
    content = table(30, b=lambda i: i % 7, c=lambda i: i % 5).replace("b;c;x", "450;600;280")
    assert read(content).schema.encoding.names == ["450", "600", "280"]


def test_labels_that_look_alike_warn(read):
    with pytest.warns(UserWarning, match=r"'1', '1\.0' look alike"):
        read("x,class\n1,1\n5,1.0\n2,2\n")


def test_a_row_of_dashes_under_the_header_is_not_a_sample(tmp_path):
    (tmp_path / "ruled.csv").write_text("a,b,kind\n-,-,-\n1.5,2,x\n3,4.5,y\n")
    data = read_dataset(tmp_path / "ruled.csv", Roles())
    assert (data.features.tolist(), data.y.tolist()) == ([[1.5, 2], [3, 4.5]], ["x", "y"])
    assert "skipped row 2, which holds units" in data.remarks.notes


def test_codes_late_in_a_long_file_stay_as_typed(read):
    data = read("site,class\n" + "A1,a\nB1,b\n" * 150_000 + "01,a\n02,b\n" * 130_000)
    assert data.schema.encoding.categories == {"site": ["01", "02", "A1", "B1"]}


@pytest.mark.parametrize("n_rows", [4, 900])
@pytest.mark.parametrize("row", ["{};{}\n", '"{}",{}\n'])
def test_a_german_column_with_grouped_digits(read, n_rows, row):
    cells = ["mass", *["1.234"] * n_rows, "1.234,5"]
    labels = ["class", *"ab" * n_rows]
    data = read("".join(map(row.format, cells, labels)))
    assert data.features[:, 0].tolist() == [1234] * n_rows + [1234.5]


def test_spreadsheet_errors_are_no_classes(read):
    data = read(CLEAN + "1,1,#DIV/0!\n2,2,#REF!\n")
    assert (len(data.y), data.remarks.n_unlabelled) == (4, 2)


@pytest.mark.parametrize("remark", ["dry, cold, late\nsee, also, log", "a, b\nc, d", "a\n\nb,,,,"])
def test_a_quoted_cell_of_several_lines(read, remark):
    content = f'x,remark,class\n1.5,"{remark}",a\n2,ok,b\n3,ok,a\n4,ok,\n7,ok,b\n'
    assert read(content, ignore=["remark"]).features.tolist() == [[1.5], [2], [3], [7]]
