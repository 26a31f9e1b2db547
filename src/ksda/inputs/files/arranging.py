"""Opening a file so that each row is a sample: turned where need be, and joined to its metadata."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from ksda._utils.errors import InputError
from ksda.inputs.files.joining import Metadata, joined
from ksda.inputs.files.opening import readable, reader_for
from ksda.inputs.files.roles import Roles
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Hints, Sheet, match_names, name_key, told_apart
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

    turn = hints.transpose
    if turn is None and not opened(None).is_turned:
        if schema is not None:
            turn = _suits_model_turned(opened, schema) or None
        elif _is_grid(opened(None)):
            turn = _has_ids_on_top(opened, metadata) or _has_target_row(opened, roles) or None
    sheet = opened(turn)
    if turn and not sheet.is_turned:
        if not _is_grid(sheet):
            raise InputError(f"--transpose: {path} cannot have its samples in columns.")
        sheet = turned(sheet)
    sheet = told_apart(sheet)
    if metadata is not None:
        named = (roles.target or (schema and schema.options.target), roles.groups, roles.weights)
        sheet = joined(sheet, metadata, hints, [name for name in named if isinstance(name, str)])
    return sheet, roles


def open_for_model(
    path: Path, schema: Schema, roles: Roles, hints: Hints
) -> tuple[Sheet, Roles, Schema]:
    encoding, options = schema.encoding, schema.options
    hints = replace(
        hints,
        expected_names=encoding.names if encoding.has_header else (),
        expected_width=encoding.width,
        first_index=options.first_index,
        picture=options.picture,
        usual_decimal="," if options.decimal == "," else None,
    )
    sheet, roles = open_labelled(path, roles, hints, schema)
    if (options.picture is None) != (sheet.picture is None):
        was = "was not" if options.picture is None else "was"
        raise InputError(f"The model {was} fitted on images, so it cannot read {sheet.path}.")
    encoding = replace(encoding, below_limit=hints.below_limit or encoding.below_limit)
    return sheet, roles, replace(schema, encoding=encoding)


def _is_grid(sheet: Sheet) -> bool:
    """Whether it is a table of cells. Arrays are turned by their own reader, and images never."""
    return sheet.may_hold_ids


def _has_ids_on_top(opened: Opener, metadata: Metadata | None) -> bool:
    if metadata is None:
        return False
    upright = opened(None)
    top = upright if upright.has_header else opened(True)
    if not top.has_header or not metadata.matches(top.names[1:]):
        return False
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
    key = name_key(target)
    if key in map(name_key, sheet.names):
        # The header itself may be the labels, over rows that each have a name of their own.
        if key != name_key(sheet.names[0]) or 2 * len(set(sheet.names[1:])) >= len(sheet.names):
            return False
        names = row_names(sheet, bool)
        return 2 * len(set(names)) > len(names)
    return len(row_names(opened(True), lambda name: name_key(name) == key)) == 1


def _suits_model_turned(opened: Opener, schema: Schema) -> bool:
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
        found = match_names(encoding.names, list(dict.fromkeys(names)), upright.path)
        return 2 * found.count(None) < len(found)

    fits_upright = upright.has_header and holds_most(upright.names)
    if fits_upright and not was_turned:
        return False
    if not upright.has_header and not was_turned:  # it is matched by position
        return False
    return holds_most(row_names(opened(True), bool)) or (was_turned and not fits_upright)
