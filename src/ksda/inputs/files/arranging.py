"""Opening a file so that each row is a sample: turned or pivoted, and joined to its metadata."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs.cells import is_number, numbers
from ksda.inputs.files.choosing_family import choose_family
from ksda.inputs.files.joining import Metadata, joined
from ksda.inputs.files.opening import readable, reader_for
from ksda.inputs.files.roles import Roles
from ksda.inputs.formats.qiime import with_metadata_declared
from ksda.inputs.gap_marks import with_gap_marks
from ksda.inputs.matching import with_absent_columns
from ksda.inputs.pivoting import has_columns_of, pivoted
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Hints, Sheet, name_key, told_apart
from ksda.inputs.turning import row_names, turned

# Opens the file without turning it. The argument says whether to expect samples in columns, which
# changes how the header is found.
Opener = Callable[[bool | None], Sheet]


def open_labelled(
    path: Path, roles: Roles, hints: Hints, schema: Schema | None = None
) -> tuple[Sheet, Roles]:
    path = readable(path)
    reader = reader_for(path)
    is_array = path.suffix.lower() in (".npy", ".npz", ".mat")
    if is_array and (roles.target or "").lower().endswith(".npy"):
        hints, roles = replace(hints, labels=Path(roles.target or "")), replace(roles, target=None)
    metadata = None if hints.metadata is None else Metadata.read(hints.metadata, hints)
    if hints.join_on is not None and metadata is None:
        raise InputError("--join-on needs a second file to join. Give it with --metadata.")
    opened = cache(lambda transpose: reader(path, replace(hints, transpose=transpose)))
    flags = (roles.target or (schema and schema.options.target), roles.groups, roles.weights)
    named = [name for name in flags if isinstance(name, str)]
    wanted = {*roles.keep, *(hints.expected_names or ())}

    if _is_long(opened, hints, schema):
        sheet = opened(None)
        if not _is_grid(sheet) or sheet.is_turned or hints.transpose:
            raise InputError(f"--long needs {path} as a table with a row for each measurement.")
        if hints.columns is not None:
            raise InputError("--columns has no use beside --long, whose third part is the values.")
        sheet = pivoted(sheet, hints, named, wanted)
    else:
        if hints.long is not None:  # without it, the reader may take the file as one recording
            hints = replace(hints, long=None)
            opened.cache_clear()
        turn = _should_turn(opened, roles, hints, metadata, schema)
        sheet = opened(turn)
        if turn and not sheet.is_turned:
            if not _is_grid(sheet):
                flag = "--transpose" if hints.transpose else "--columns"
                raise InputError(f"{flag}: {path} cannot have its samples in columns.")
            family = choose_family(
                sheet, hints, metadata, schema.options.columns if schema else None
            )
            sheet = turned(sheet, family, hints.missing, wanted)
        elif sheet.has_header and not sheet.is_turned and _is_grid(sheet):
            sheet = with_metadata_declared(sheet)
    sheet = told_apart(sheet)
    if metadata is not None:
        sheet = joined(sheet, metadata, hints, named)
    return with_gap_marks(sheet, hints.missing), roles


def open_for_model(
    path: Path, schema: Schema, roles: Roles, hints: Hints
) -> tuple[Sheet, Roles, Schema]:
    encoding, options = schema.encoding, schema.options
    axes = [b.axis for b in schema.blocks if b.structure == "curve" and b.axis is not None]
    axis = axes[0] if axes and not schema.sampling else None
    # A model of a table of spectra also takes a folder with a file for each.
    takes_spectra = axis is not None and path.is_dir()
    hints = replace(
        hints,
        sample_kind=options.sample_kind or ("spectrum" if takes_spectra else None),
        expected_names=encoding.names if encoding.has_header else (),
        expected_width=encoding.width,
        first_index=options.first_index,
        picture=options.picture,
        usual_decimal="," if options.decimal == "," else None,
        long=hints.long or options.long,
        missing=tuple(dict.fromkeys((*options.missing, *hints.missing))),
    )
    sheet, found_roles = open_labelled(path, roles, hints, schema)
    if axis is not None and hints.header is None and (row := _row_of_axis(sheet, axis)):
        sheet, found_roles = open_labelled(path, roles, replace(hints, header=row), schema)
    if hints.absent is not None and sheet.samples is None:
        sheet = with_absent_columns(sheet, encoding, hints.absent)
    encoding = replace(encoding, below_limit=hints.below_limit or encoding.below_limit)
    return sheet, found_roles, replace(schema, encoding=encoding)


def _row_of_axis(sheet: Sheet, axis: Floats) -> int | None:
    """The number of a first row that passed for data, but holds wavelengths much like the model's.

    A steadily rising measurement could look like that too, but then so would the next row.
    """
    if sheet.has_header or sheet.is_turned or not _is_grid(sheet):
        return None

    def is_axis(row: "pd.Series[Any]") -> bool:
        values = numbers(row[: sheet.width], sheet.decimal).values
        values = values[np.isfinite(values)]
        if len(values) < 4 or abs(np.sign(np.diff(values)).sum()) < len(values) - 1:
            return False
        shared = min(values.max(), axis.max()) - max(values.min(), axis.min())
        return bool(2 * shared >= np.ptp(axis))

    top = next(sheet.read())[:2]
    is_header = len(top) == 2 and is_axis(top.iloc[0]) and not is_axis(top.iloc[1])
    return int(top.index[0]) if is_header else None


def _is_grid(sheet: Sheet) -> bool:
    """Whether it is a table of cells. Arrays are turned by their own reader, and images never."""
    return sheet.may_hold_ids and sheet.samples is None


def _is_long(opened: Opener, hints: Hints, schema: Schema | None) -> bool:
    """A model remembers --long, but the next file may be wide already."""
    if hints.long is None or schema is None or hints.long != schema.options.long:
        return hints.long is not None
    if hints.transpose or hints.columns or not _is_grid(sheet := opened(None)):
        return False
    sample = hints.long.split(",")[0].split("+")[0].strip()
    if schema.sample_kind and not sample.isdecimal():
        return name_key(sample) in map(name_key, sheet.names) and has_columns_of(sheet, hints.long)
    is_wide = sheet.has_header and 2 * _n_found(schema, sheet.names) > schema.encoding.n_columns
    return not is_wide and has_columns_of(sheet, hints.long)


def _should_turn(
    opened: Opener, roles: Roles, hints: Hints, metadata: Metadata | None, schema: Schema | None
) -> bool | None:
    if hints.columns is not None:
        if hints.transpose is False or (
            not hints.transpose and _is_upright(opened, roles, metadata)
        ):
            raise InputError(
                f"--columns is for a table with a sample in each column, but {opened(None).path} "
                "has one in each row. To leave out features, give --ignore."
            )
        return True
    if hints.transpose is not None or opened(None).is_turned or opened(None).samples is not None:
        return hints.transpose
    if schema is not None:
        return _suits_model_turned(opened, schema, hints) or None
    if not _is_grid(opened(None)):
        return None
    return _has_ids_on_top(opened, metadata) or _has_target_row(opened, roles) or None


def _is_upright(opened: Opener, roles: Roles, metadata: Metadata | None) -> bool:
    if not _is_grid(sheet := opened(None)):
        return False
    if metadata is None:
        return name_key(roles.target or "?") in map(name_key, sheet.names[1:])
    has_families = bool(metadata.families(sheet.names, allows_numbers=False))
    names = row_names(sheet, bool)
    return not has_families and not all(map(is_number, names[1:])) and metadata.matches(names)


def _has_ids_on_top(opened: Opener, metadata: Metadata | None) -> bool:
    if metadata is None:
        return False
    upright = opened(None)
    top = upright if upright.has_header else opened(True)
    if not top.has_header:
        return False
    if not metadata.matches(top.names[1:]):
        # The names of an upright table's features may hold its IDs too, as distances to them do.
        has_families = bool(metadata.families(top.names, allows_numbers=False))
        return has_families and not metadata.matches(row_names(upright, bool))
    if metadata.matches(row_names(upright, bool)):
        raise InputError(
            f"The IDs in {metadata.path} match both the rows and the columns of {upright.path}. "
            "Give --transpose if each column is a sample, or else --no-transpose."
        )
    return True


def _has_target_row(opened: Opener, roles: Roles) -> bool:
    sheet, target = opened(None), roles.target
    if target is None or target.isdecimal():
        return False
    if (key := name_key(target)) in map(name_key, sheet.rows_above):
        return key not in map(name_key, sheet.names)
    if key in map(name_key, sheet.names):
        # The header itself may be the labels, over rows that each have a name of their own.
        if key != name_key(sheet.names[0]) or 2 * len(set(sheet.names[1:])) >= len(sheet.names):
            return False
        names = row_names(sheet, bool)
        return 2 * len(set(names)) > len(names)
    return len(row_names(opened(True), lambda name: name_key(name) == key)) == 1


def _n_found(schema: Schema, names: list[str]) -> int:
    """How many of the model's columns are among these names."""
    keys = set(map(name_key, names))
    return sum(name_key(name) in keys for name in schema.encoding.names)


def _suits_model_turned(opened: Opener, schema: Schema, hints: Hints) -> bool:
    """Whether to turn a new file. It follows the training file, unless only the other way fits."""
    upright, encoding, was_turned = opened(None), schema.encoding, schema.options.is_turned
    if not encoding.has_header or not _is_grid(upright):
        widths = (len(encoding.names), encoding.width, encoding.width - 1)
        if not was_turned or upright.picture or upright.first_index is not None:
            return False
        other = opened(True)
        other = other if other.is_turned else turned(other)
        return other.width in widths or upright.width not in widths

    def holds_most(names: list[str]) -> bool:
        # With --absent, the file may rightly lack most of the model's columns.
        return _n_found(schema, names) > (1 if hints.absent else len(encoding.names) / 2)

    fits_upright = upright.has_header and holds_most(upright.names)
    if fits_upright and not was_turned:
        return False
    if not upright.has_header and not was_turned:  # it is matched by position
        return False
    return holds_most(row_names(opened(True), bool)) or (was_turned and not fits_upright)
