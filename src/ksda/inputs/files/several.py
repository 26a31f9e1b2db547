"""Several files as the blocks of one data set, joined by the samples' IDs and never by order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Indices
from ksda._utils.validation import InputError, NoLabelsError
from ksda.inputs.blocks import features_of_parts, side_by_side
from ksda.inputs.covariates import covariate_features, with_covariates
from ksda.inputs.dataset import Dataset
from ksda.inputs.files.arranging import open_for_model, open_labelled
from ksda.inputs.files.id_spellings import rows_for
from ksda.inputs.files.reading import new_set, read_test_set, training_set
from ksda.inputs.files.roles import Roles
from ksda.inputs.formats.compressed import inner_name
from ksda.inputs.schema import COVARIATES, Schema
from ksda.inputs.sheet import Hints, Sheet, listed, match_names, plain


def named_files(paths: Iterable[Path]) -> dict[str, Path]:
    """Each is named by its stem, unless it was given as NAME=FILE."""
    files: dict[str, Path] = {}
    for given in paths:
        name, _, rest = str(given).partition("=")
        is_named = bool(name and rest) and not given.exists()
        name, path = (name, Path(rest)) if is_named else (inner_name(given.resolve()).stem, given)
        if name in files:
            raise InputError(f"Two blocks would be named {name!r}. Give each as NAME=FILE.")
        files[name] = path
    if not files:
        raise InputError("No file was given.")
    return files


def read_files(
    files: Mapping[str, Path],
    roles: Roles,
    hints: Hints,
    covariates: Sequence[str] = (),
    ids: Sequence[str] = (),
) -> Dataset:
    """A training set of one file, or of a block from each. The `ids` go to its origin."""
    carried = [*covariates, *ids]
    opened = {name: open_labelled(path, roles, hints) for name, path in files.items()}
    if len(opened) == 1:
        ((name, (sheet, roles)),) = opened.items()
        return with_covariates(training_set(sheet, roles, hints, carried), covariates, name)
    sheets = {name: sheet for name, (sheet, _) in opened.items()}
    # Only one file may have the weights, so rows cannot be dropped until the files are joined.
    own = _own_roles(sheets, replace(roles, keeps_weightless=True))
    parts = {n: training_set(sheet, own[n], hints, carried) for n, sheet in sheets.items()}
    return with_covariates(side_by_side(_aligned(parts, files, least_shared=0.5)), covariates, "")


def read_for_model(
    files: Mapping[str, Path], schema: Schema, roles: Roles, hints: Hints, ids: Sequence[str] = ()
) -> Dataset:
    """Prepared rows for a fitted model. The columns in `ids` go to their origin."""
    if not schema.parts:
        return read_test_set(only_file(files), schema, roles, hints, ids)
    covariates = schema.parts[COVARIATES].encoding.names if COVARIATES in schema.parts else []
    if roles.has_labels and roles.target is None:
        roles = replace(roles, target=schema.options.target)
    blocks = {_block_for(*file, schema, hints): file[1] for file in files.items()}
    if len(blocks) < len(files):
        raise InputError("Two files hold the same block. Give each block once, as NAME=FILE.")
    opened = {n: open_for_model(path, schema.parts[n], roles, hints) for n, path in blocks.items()}
    own = _own_roles({name: sheet for name, (sheet, _, _) in opened.items()}, roles)
    parts = {
        name: new_set(sheet, own[name], part, hints, [*covariates, *ids])
        for name, (sheet, _, part) in opened.items()
    }
    data = side_by_side(
        parts := _aligned(parts, blocks, least_shared=0) if len(parts) > 1 else parts
    )
    by_part = {name: part.features for name, part in parts.items()}
    if covariates and (found := covariate_features(data.origin, schema)) is not None:
        by_part[COVARIATES] = found
        spent = {*map(plain, covariates)} - {*map(plain, ids)}  # they are features now
        data = replace(
            data, origin=data.origin[[n for n in data.origin if plain(str(n)) not in spent]]
        )
    features = schema.normalized(features_of_parts(schema, by_part))
    return replace(data, features=features, schema=schema, is_prepared=True)


def only_file(files: Mapping[str, Path]) -> Path:
    if len(files) > 1:
        raise InputError(
            f"The model was fitted on one file, so it cannot take {len(files)} blocks."
        )
    return next(iter(files.values()))


def _block_for(name: str, path: Path, schema: Schema, hints: Hints) -> str:
    """The block of that name or, as for test_genes.csv, the only one whose columns the file has."""
    blocks = [block for block in schema.parts if block != COVARIATES]
    if name in blocks or len(blocks) == 1:
        return name if name in blocks else blocks[0]
    fitting, strict = [], replace(hints, absent=None, metadata=None, join_on=None)
    for block in blocks:
        try:
            new_set(
                *open_for_model(path, schema.parts[block], Roles(has_labels=False), strict), strict
            )
        except InputError:
            continue
        fitting.append(block)
    if len(fitting) != 1:
        raise InputError(
            f"{path} has the columns of {'several' if fitting else 'none'} of the model's blocks, "
            f"{listed(blocks)}. Say which it is, as in {blocks[0]}={path}."
        )
    return fitting[0]


def _own_roles(sheets: Mapping[str, Sheet], roles: Roles) -> dict[str, Roles]:
    """For each file, the flags that name one of its own columns. Some file must have each."""

    def has(sheet: Sheet, column: str | None) -> bool:
        return column is not None and match_names([column], sheet.names, sheet.path) != [None]

    target = roles.target or next((s.usual_target for s in sheets.values() if s.usual_target), None)
    if roles.has_labels and target is None:
        raise NoLabelsError("With several files, name the labels with --target.")
    single = {
        "target": target if roles.has_labels else None,
        "groups": roles.groups,
        "weights": roles.weights,
    }
    several = {flag: getattr(roles, flag) for flag in ("ignore", "keep", "categorical")}
    for flag, columns in (several | {flag: [c] for flag, c in single.items() if c}).items():
        for column in (c for c in columns if not any(has(sheet, c) for sheet in sheets.values())):
            next(iter(sheets.values())).find(column, f"--{flag}")  # says what is wrong
            raise InputError(f"--{flag}: with several files, give the name of column {column}.")
    found = {}
    for name, sheet in sheets.items():
        own: dict[str, Any] = {flag: c if has(sheet, c) else None for flag, c in single.items()}
        own |= {flag: [c for c in columns if has(sheet, c)] for flag, columns in several.items()}
        found[name] = replace(roles, has_labels=own["target"] is not None, **own)
    return found


def _aligned(
    parts: Mapping[str, Dataset], files: Mapping[str, Path], least_shared: float
) -> dict[str, Dataset]:
    """Each part with a row for every sample that has a label, and gaps where it lacks a sample."""
    ids = {name: _ids(part, files[name]) for name, part in parts.items()}
    labelled = [name for name, part in parts.items() if part.y is not None] or list(parts)
    every = ids[labelled[0]]
    for name in labelled[1:]:
        every = np.append(every, ids[name][rows_for(ids[name], every) < 0])
    rows = {name: rows_for(every, own) for name, own in ids.items()}
    for name, own in rows.items():
        n_first = len(ids[labelled[0]])
        if np.sum(own[:n_first] >= 0) < max(least_shared * min(len(ids[name]), n_first), 1):
            raise InputError(
                f"Too few IDs of {files[name]} ({listed(ids[name][:3])}, ...) are in "
                f"{files[labelled[0]]} ({listed(every[:3])}, ...). Blocks must share their samples."
            )
        if n_absent := int(np.sum(own < 0)):
            parts[name].remarks.notes.append(
                f"lacks {n_absent} sample(s): {listed(every[own < 0], 6)}"
            )
        if n_spare := len(ids[name]) - int(np.sum(own >= 0)):
            parts[name].remarks.notes.append(
                f"left out {n_spare} sample(s) that have no label to use"
            )

    shared: Any = {kind: _agreed(kind, parts, rows, every) for kind in ("y", "groups", "weights")}
    origin, id_name = pd.DataFrame(index=range(len(every))), parts[labelled[0]].id_names[0]
    for name, part in parts.items():
        origin = origin.combine_first(part.sheet.reindex(rows[name]).set_axis(origin.index))
    origin[id_name] = every
    shared |= {"origin": origin.fillna(""), "id_names": (id_name,), "samples": None}
    options = parts[labelled[0]].schema.options
    aligned = {}
    for name, part in parts.items():
        features = np.where(
            rows[name][:, None] < 0, np.nan, validation.as_numbers(part.features)[rows[name]]
        )
        own_options = replace(
            part.schema.options,
            target=options.target,
            kept_classes=options.kept_classes,
            dropped_classes=options.dropped_classes,
        )
        aligned[name] = replace(
            part, features=features, schema=replace(part.schema, options=own_options), **shared
        )
    return aligned


def _ids(part: Dataset, path: Path) -> Any:
    if part.ids is None:
        raise InputError(f"{path} has no column of sample IDs, by which to join it to the others.")
    if len(twice := part.ids[pd.Index(part.ids).duplicated() | (part.ids == "")]):
        raise InputError(
            f"{path}: the IDs in {part.id_names[0]!r} must each name one row, to join the blocks "
            f"by, but {f'{twice[0]!r} comes twice' if twice[0] else 'one is empty'}."
        )
    return part.ids


def _agreed(kind: str, parts: Mapping[str, Dataset], rows: Mapping[str, Indices], ids: Any) -> Any:
    """The samples' labels, groups or weights, from whichever files give them."""
    given = {n: getattr(part, kind) for n, part in parts.items() if getattr(part, kind) is not None}
    if not given:
        return None
    table = pd.DataFrame(
        {n: pd.Series(v, dtype=object).reindex(rows[n]).to_numpy() for n, v in given.items()}
    )
    counts, what = (
        table.map(str, na_action="ignore").nunique(axis=1),
        {"y": "labels"}.get(kind, kind),
    )
    for row in np.flatnonzero(counts != 1)[:1]:
        fault = f"give different {what}" if counts[row] else f"give no {what}"
        raise InputError(f"The files {fault} for the sample {ids[row]!r}.")
    return np.array([next(v for v in values if not pd.isna(v)) for values in table.to_numpy()])
