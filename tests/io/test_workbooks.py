"""Excel's and OpenDocument's workbooks."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from tests.corpus import CASES, Case, cases, check, gives, read, stops, write
from tests.samples import blobs

X, y = blobs(30)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
IS_FRAME = gives(FRAME[list("abcd")], y)


def book(merged=(), **sheets):
    """Each sheet is a frame, or a list of rows. The merged cells are on the last."""

    def save(path):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows_of(rows) if isinstance(rows, pd.DataFrame) else rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        workbook.save(path)

    return save


def rows_of(frame):
    return [list(frame), *frame.astype(object).to_numpy().tolist()]


TRIAL = book(
    ["A4:A5"],
    Notes=[["Read me"]],
    Data=[
        ["Trial 4"],
        [],
        ["kind", 400, 410],
        ["a", 1, "2,5"],
        [None, 3, "n/a"],
        ["b", 5, 6],
        ["b", 2, 1],
    ],
)
TURNED = book(
    ["B2:C2", "D2:E2"],
    one=[["Sample", *"pqrs"], ["kind", "a", None, "b"], ["x", 1, 2, 3, 4], ["z", 5, 5, 7, 1]],
)
REMARKED = book(one=[[*FRAME, None, "checked in May"], *rows_of(FRAME)[1:]])
FORMULAS = book(values=FRAME, formulas=FRAME.assign(c="=A2+B2").rename(columns={"c": "sum"}))


@cases(
    Case("plain.xlsx", FRAME.to_excel, IS_FRAME),
    Case(
        "offset.xlsx",
        lambda path: FRAME.to_excel(path, startrow=3, startcol=2, index=False),
        IS_FRAME,
    ),
    Case("numbers as text.xlsx", FRAME.astype(str).to_excel, IS_FRAME),
    Case("a remark beside the header.xlsx", REMARKED, IS_FRAME),
    Case(
        "notes and merged labels.xlsx",
        TRIAL,
        gives([[1, 2.5], [3, np.nan], [5, 6], [2, 1]], "aabb", names=["400", "410"]),
        target="kind",
    ),
    Case(
        "labels merged across columns.xlsx",
        TURNED,
        gives([[1, 5], [2, 5], [3, 7], [4, 1]], "aabb"),
        target="kind",
    ),
    Case(
        "a merged title.xlsx",
        book(["A1:E1"], one=[["Trial 4"], *rows_of(FRAME)]),
        IS_FRAME,
    ),
    Case(
        "the sheet with the target.xlsx",
        book(Raw=pd.DataFrame(np.tile(X, (4, 1)), columns=list("pqrs")), Results=FRAME),
        IS_FRAME,
        target="label",
    ),
    Case("no such sheet.xlsx", TRIAL, stops("Results", "Notes", "Data"), sheet="Results"),
    Case("formulas elsewhere.xlsx", FORMULAS, IS_FRAME, sheet="values"),
    Case("uncalculated.xlsx", FORMULAS, stops("C2", "formula"), sheet="formulas"),
    *(
        Case(name, CASES / "formats" / name, stops(name, "C2"))
        for name in ("formula.xlsx", "prefix.xlsx")
    ),
    Case("one of two sheets.xlsx", book(May=FRAME[:9], June=FRAME), IS_FRAME, sheet="June"),
)
def test_workbooks(case):
    case.check()


def test_two_sheets_with_one_header_stop_the_reader():
    check(book(May=FRAME[:15], June=FRAME[15:]), stops("May", "June", "--sheet"), "a.xlsx")


def test_a_stray_cell_far_away_is_not_followed():
    workbook = openpyxl.load_workbook(path := write("a.xlsx", FRAME.to_excel))
    workbook.active["XFD1000000"] = 1
    check(workbook.save, stops("a.xlsx", "cell"), path)


def with_formulas(saved_value):
    """The first column is formulas, as a program that may not calculate them saves them."""
    with zipfile.ZipFile(write("plain.xlsx", book(one=FRAME.assign(a=77)))) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text.replace("<v>77</v>", f"<f>B2</f>{saved_value}"))
    return Path("a.xlsx")


def test_a_formula_needs_its_saved_value():
    for value in ("", "<v></v>", "<v>0</v>"):
        check(with_formulas(value), stops("A2", "formula"))
    check(with_formulas("<v>3</v>"), gives(FRAME[list("abcd")].assign(a=3)))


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


def test_a_missing_extra_gets_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    check(FRAME.to_excel, stops("pip install", "[formats]"), "a.xlsx")
