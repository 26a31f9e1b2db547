"""CSV as people really save it: delimiters, encodings, and where the table lies."""

import inspect
import re

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ksda
from tests.corpus import CASES, Case, cases, check, gives, stops, write

HEADER, ROWS = "width,höhe,class\n", "1.5,2,NA\n2.5,-3,007\n4,1e3,NA\n0.25,7,007\n"
CLEAN = HEADER + ROWS
VALUES = [[1.5, 2], [2.5, -3], [4, 1000], [0.25, 7]]
LABELS = ["NA", "007"] * 2
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "stray spaces": CLEAN.replace(",", " , "),
    "CRLF and empty rows": CLEAN.replace("\n", "\r\n\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "a comma ends each row": CLEAN.replace("\n", ",\n"),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "grouped digits": CLEAN.replace("1e3", '"1,000"'),
    "a typographic minus": CLEAN.replace("-3", "\u22123"),
    "no last line end": CLEAN.rstrip(),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "a title": "Run 12\n\n" + CLEAN,
    "a setting": "Operator,A\n\n" + CLEAN,
    "a title from a spreadsheet": "Run 12,,\n" + CLEAN + ",,\n",
    "a header from savetxt": "# made, by, hand\n# " + CLEAN,
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "a comment": "# by Ann, Bob, and Cy\n" + CLEAN,
    "a title with a comma": "Cells, May\n" + CLEAN,
    "a source with a comma": CLEAN + "Source: Smith, 2020\n",
    "a source after an empty row": CLEAN + "\nSource: the lab\n",
    "means": CLEAN + "Mean,2,\nSD,1,\n",
    "a total": CLEAN + "Total,1006,\n",
    "units": HEADER + "cm,kg,\n" + ROWS,
    "a comment among the rows": CLEAN.replace("4,1e3", "# second day\n4,1e3"),
    "two files pasted together": CLEAN.replace("4,1e3", HEADER + "4,1e3"),
    "dashes": HEADER + "-,-,-\n" + ROWS,
    "an empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "the index of pandas": "".join(
        f"{i},{line}\n" for i, line in zip(["", 0, 1, 5, 3], CLEAN.splitlines(), strict=True)
    ),
    "the row names of R": HEADER
    + "".join(f'"{i}",{line}\n' for i, line in enumerate(ROWS.splitlines(), 1)),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variants_read_alike(name):
    check(VARIANTS[name], gives(VALUES, LABELS, names=["width", "höhe"]), target=" Class")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"a","b","class"', '{0}.5,{1}.25,"{2}"'),
        ('"";"a";"b";"class"', '"s{0}";{0},5;{1},25;"{2}"'),
        ('"id" "a" "b" "class"', '"s{0}" {0},5 {1},25 "{2}"'),
        ("a\tb\tclass", '{0},5\t{1},25\t"{2}"'),
        ("a; b; class", "{0},5; {1},25; {2}"),
    ],
    ids=["write.csv", "write.csv2", "spaces", "tabs", "padded semicolons"],
)
@pytest.mark.parametrize("classes", [("oat", "rye"), ("wild oat", "red rye"), ("a, b", "c, d")])
def test_quotes_and_spaces_in_every_row_do_not_hide_the_delimiter(header, row, classes):
    rows = [(n, n % 7, classes[n % 2]) for n in range(60)]
    text = "\n".join([header, *(row.format(*each) for each in rows)]) + "\n"
    values = [[first + 0.5, second + 0.25] for first, second, _ in rows]
    check(text, gives(values, classes * 30, names=["a", "b"]))


NUMBERS = "\n1,7,3,0\n3,4,9,1\n8,2,2,0\n"


@cases(
    Case("none", ROWS * 2, gives(VALUES * 2, LABELS * 2)),
    Case(
        "none, labels first",
        "a,1,2\nb,3,4\na,5,7\n",
        gives([[1, 2], [3, 4], [5, 7]], "aba"),
        target="1",
    ),
    Case("none, only numbers", "1,2,3,0\n2,4,6,1\n5,1,1,0\n", gives(y=[0, 1, 0], shape=(3, 3))),
    Case("none, only words", "x,s,a\ny,s,b\nx,t,a\nx,t,b\n", gives(y="abab")),
    Case("wavelengths", "400,410,420,class" + NUMBERS, gives(names=["400", "410", "420"])),
    Case("counting names", "0,1,2,class" + NUMBERS, gives(names="012")),
    Case("only counting names", "0,1,2,3" + NUMBERS, gives(names="012", y=[0, 1, 0])),
    Case(
        "numbers in no order", "450,600,280,class" + NUMBERS * 9, gives(names=["450", "600", "280"])
    ),
    Case(
        "wavelengths under their family",
        "NIR,,,\n400,410,420,class" + NUMBERS,
        gives(names=["400", "410", "420"], y=[0, 1, 0]),
    ),
    Case(
        "an uneven axis under its family",
        "NIR,NIR,NIR,NIR,class\n400,403,405,408,\n1,7,3,2,a\n3,4,9,1,b\n8,2,2,5,a\n",
        gives(names=["400", "403", "405", "408"], y="aba"),
    ),
    Case(
        "categories under their family",
        "Look,,,\ncap,stem,gill,class\n" + "x,s,n,a\ny,t,k,b\n" * 6,
        gives(names=["cap", "stem", "gill"], y="ab" * 6),
    ),
    Case(
        "one column of numbers under a title of two cells",
        "Study 12,March,\nsample,age,class\nK1,50,a\nK2,54,b\nK3,61,a\n",
        gives([50, 54, 61], "aba", names=["age"]),
    ),
    Case("by the flag", "p,q,r\n" + CLEAN, gives(VALUES, names=["width", "höhe"]), header=2),
    Case(
        "a name twice",
        CLEAN.replace("höhe", "width"),
        gives(VALUES, names=["width", "width.1"], says=["width"]),
    ),
)
def test_the_header_is_found(case):
    case.check()


STUDY = pd.read_csv(CASES / "clean.csv", index_col="Sample")


@pytest.mark.parametrize(
    "header",
    [
        ",a,a,a,a,b,b,b,b,\nSample,{},Group",
        "info,a,a,a,a,b,b,b,b,info\nSample,{},Group",
        "Sample,a,,,,b,,,,Group\n,{},",
        ",a,,b,,c,d,e,f,\nSample,{},Group",
        "Run 12\n\nSample,{},Group\n\nstring," + "continuous," * 8 + "discrete\n,,",
        "mS#Sample,{},cD#Group",
        "Sample,{},Group\ns,c,c,c,c,c,c,c,c,case control\nmeta,,,,,,,,,class",
    ],
)
def test_headers_of_several_rows(header):
    values = STUDY.drop(columns="Group")
    content = header.format(",".join(values)) + "\n" + STUDY.to_csv(header=False)
    check(content, gives(values, STUDY.Group), target="Group")


DOUBTFUL = "a;b;class\n1,234;1;x\n2,500;5;y\n"


@cases(
    Case("a doubtful comma", DOUBTFUL, stops("1,234", "--decimal")),
    Case("a decimal comma", DOUBTFUL, gives([[1.234, 1], [2.5, 5]]), decimal=","),
    Case("a decimal point", DOUBTFUL, gives([[1234, 1], [2500, 5]]), decimal="."),
    Case(
        "Cyrillic and colons",
        "вес:class\n1:a\n5:b\n".encode("cp1251"),
        gives([1, 5], names=["вес"]),
        delimiter=":",
        encoding="cp1251",
    ),
)
def test_flags_settle_what_the_file_cannot(case):
    case.check()


@cases(
    Case("empty", "", stops("table.csv", "empty")),
    Case("only a header", "a,b\n", stops("table.csv", "rows")),
    Case("one column", "a\n1\n2\n", stops("table.csv", "column")),
    Case("not text", b"PK\x03\x04\0\0", stops("table.csv")),
    Case("a cell too many", CLEAN.replace("2.5", "2,5"), stops("table.csv", 3)),
    Case("a cell too few", CLEAN.replace("2.5,", ""), stops("table.csv", 3)),
    Case("a cell beyond the last comma", CLEAN.replace("\n", ",\n") + "1,2,a,b\n", stops(6)),
    Case("a header too short", "a,class\n1,5,x\n7,2,y\n7,3,x\n", stops(1, "--header")),
    Case("a header too far down", CLEAN, stops("--header", 9), header=9),
    Case("a late long row", CLEAN + ROWS * 99 + "1,2,a,b,c\n", stops(402)),
    Case(
        "stray quotation marks",
        "x;note;class\n0.5;a;a\n2;a;b\n" + '1.5;";a\n3.5;a;b\n7;a;a\n2.5;";b\n4;a;a\n9;a;b\n',
        stops(4, "quot"),
    ),
)
def test_faults_are_located(case):
    case.check()


@pytest.mark.parametrize("remark", ["dry, cold, late\nsee, also, log", "a, b\nc, d", "a\n\nb,,,,"])
def test_a_quoted_cell_of_several_lines(remark):
    content = f'x,remark,class\n1.5,"{remark}",a\n2,ok,b\n3,ok,a\n4,ok,\n7,ok,b\n'
    check(content, gives([1.5, 2, 3, 7], "abab"), ignore=["remark"])


SMALL = STUDY[15:25].reset_index()
VALUES_OF_SMALL = SMALL.drop(columns=["Sample", "Group"])
FAMILIES = pd.MultiIndex.from_arrays([["about", *"aaaabbbb", "about"], SMALL.columns])
# Each is a frame that holds its own heading, and the flags that a user would give.
ARRANGEMENTS = {
    "upright": (SMALL.T.reset_index().T, {}),
    "no header": (SMALL, {}),
    "families": (SMALL.set_axis(FAMILIES, axis=1).T.reset_index().T, {}),
    "turned": (SMALL.T.reset_index(), {"target": "Group"}),
    "labels above the IDs": (
        SMALL[["Group", "Sample", *VALUES_OF_SMALL]].T.reset_index(),
        {"target": "Group"},
    ),
    "turned, with a sheet": (
        SMALL.drop(columns="Group").assign(Sample="Area " + SMALL.Sample).T.reset_index(),
        {"metadata": CASES / "sample_sheet.tsv", "target": "Group"},
    ),
    "long": (
        SMALL.melt(["Sample", "Group"]).T.reset_index().T,
        {"long": "Sample,variable,value"},
    ),
}


@settings(max_examples=100)
@given(
    st.sampled_from(list(ARRANGEMENTS)),
    st.sampled_from(["", "Run 12\n", "Run 12\n\n", "# by Ann\n# in May\n"]),
    st.sampled_from(["", "\n\n", "\nSource: the lab\n"]),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_file_reads_alike_with_the_layout_that_it_gave(name, title, footer, marks, encoding):
    (frame, flags), (delimiter, decimal) = ARRANGEMENTS[name], marks
    text = frame.to_csv(sep=delimiter, header=False, index=False).replace(".", decimal)
    path = write("table.csv", (title + text + footer).encode(encoding))
    if "metadata" in flags:  # --encoding holds for both files
        flags = flags | {"metadata": flags["metadata"].read_text().encode(encoding)}
    first = check(path, gives(VALUES_OF_SMALL.to_numpy(), SMALL.Group), **flags)

    (layout,) = first.layouts.values()
    keywords = inspect.signature(ksda.read).parameters
    decided = {n: v for n, v in vars(layout).items() if n in keywords and v not in (None, ())}
    assert {"header", "delimiter", "encoding", "transpose", "target"} <= decided.keys()
    second = check(path, gives(first.X, first.y), **decided | flags)
    pd.testing.assert_frame_equal(second.sheet, first.sheet)


def test_a_wide_footer_is_skipped_in_a_file_that_is_read_in_parts(lower):
    lower("cells in a block of text", 50)
    rows = [f"{row}.5,{row % 7}.25,{'ab'[row % 2]}\n" for row in range(40)]
    text = "".join(["x,z,label\n", *rows, "\nChecked by,Ann,on,Monday,at,noon\n"])
    check(text, gives(y=list("ab") * 20, says=["1 row(s) of text or totals below"]))
