"""R's .rds and .RData files."""

import numpy as np
import pandas as pd
import rdata
from rdata.conversion import to_r

from tests.corpus import CASES, Case, cases, check, gives, stops
from tests.instrument_files import CELLS, GENES

FORMATS = CASES / "formats"
LABELS = list("ab") * 6
HOLDS_GENES = gives(GENES, LABELS, ids=GENES.index)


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


def r_file(objects):
    return lambda path: write_r(path, objects)


TABLE = GENES.assign(type=CELLS["type"])
TWO_TABLES = r_file({"train": CELLS, "test": TABLE})


@cases(
    Case("frame.rds", r_file(TABLE), HOLDS_GENES, target="type"),
    Case(
        "list.rda",
        r_file({"study": {"genes": r_matrix(GENES), "type": CELLS["type"].array}}),
        HOLDS_GENES,
        target="type",
    ),
    Case(
        "turned.RData",
        r_file({"counts": r_matrix(GENES.T), "type": np.array(LABELS), "n": np.arange(5.0)}),
        HOLDS_GENES,
        target="type",
    ),
    Case(
        "shuffled.rds",
        r_file({"counts": r_matrix(GENES.T), "cells": CELLS[::-1]}),
        HOLDS_GENES,
        target="type",
    ),
    Case(
        "frames.rds",
        r_file({"data": GENES.T, "cells": CELLS[::-1].reset_index().astype({"index": object})}),
        HOLDS_GENES,
        target="type",
    ),
    Case(
        "with a sheet.rds",
        r_file(r_matrix(GENES.T)),
        HOLDS_GENES,
        metadata=CELLS[["type"]].to_csv(),
    ),
    Case("two tables.rda", TWO_TABLES, stops("--sheet", "train", "test")),
    Case("one of two.rda", TWO_TABLES, HOLDS_GENES, sheet="test"),
    Case("no table.rda", r_file({"a": np.arange(3.0)}), stops("no table.rda", "matrix")),
)
def test_tables_matrices_and_lists(case):
    case.check()


def test_a_frame_with_a_matrix_a_date_and_gaps():
    dose = np.ma.masked_equal(np.arange(12, dtype=np.int32) % 5, 4)
    codes = np.ma.masked_equal(np.int32([0, *[2, 1] * 5, 2]), 0)
    columns = {
        "genes": r_matrix(GENES),
        "day": (19000.0 + np.arange(12), {"class": "Date"}),
        "dose": dose,
        "type": (codes, {"class": "factor", "levels": np.array(["a", "b"])}),
    }
    described = {
        "names": np.array(list(columns)),
        "class": "data.frame",
        "row.names": np.array(list(GENES.index)),
    }
    expected = GENES.assign(dose=dose.astype(float).filled(np.nan))[1:]
    check(r_file((list(columns.values()), described)), gives(expected, LABELS[1:]), "a.rds")


def test_named_labels_are_paired_by_name_though_some_samples_have_none():
    labels = np.array(LABELS[:1:-1]), {"names": np.array(list(GENES.index[:1:-1]))}
    objects = {"X": r_matrix(GENES), "y": labels}
    check(r_file(objects), gives(GENES[2:], LABELS[2:], ids=GENES.index[2:]), "a.rds")


def test_a_column_of_numbers_can_name_the_samples():
    tubes = np.arange(101.0, 113)
    matrix = r_matrix(GENES.set_axis([f"{tube:.0f}" for tube in tubes]))
    cells = pd.DataFrame({"tube": tubes[::-1], "type": LABELS[::-1]})
    check(r_file({"X": matrix, "cells": cells}), gives(GENES, LABELS), "a.rds", target="type")


# R itself wrote these. In most, the first 20 rows are ill and the others well.
FIVE = pd.DataFrame(
    rdata.read_rds(FORMATS / "named_character.rds")["X"].values,
    columns=["g1", "g2", "g3", "g4", "g5"],
)
STATES = ["ill"] * 20 + ["well"] * 20


def written_by_r(name, *arguments, **expected):
    return Case(name, FORMATS / name, gives(*arguments, **expected))


@cases(
    written_by_r("named_factor.rds", FIVE, STATES),
    written_by_r("named_character.rds", FIVE, STATES),
    written_by_r(
        "two_matrix_columns.rds",
        y=STATES,
        shape=(40, 10),
        such_that=lambda data: (
            np.allclose(data.X.iloc[:, :5], FIVE) and np.isclose(data.X.iloc[0, 5], -0.953203145)
        ),
    ),
    written_by_r(
        "integer64.rds",
        y=STATES,
        names=["reads", *FIVE],
        such_that=lambda data: data.X["reads"][:2].tolist() == [3980364781, 3217822453],
    ),
    written_by_r("with_function.RData", FIVE, STATES),
    written_by_r("with_table.RData", FIVE, STATES),
    written_by_r(
        "cp1252.rds", names="xz", such_that=lambda data: data.y[:2].tolist() == ["böse", "gut"]
    ),
    written_by_r(
        "addNA.rds", y=STATES, such_that=lambda data: np.allclose(data.X[list(FIVE)], FIVE)
    ),
)
def test_files_that_r_wrote(case):
    case.check()
