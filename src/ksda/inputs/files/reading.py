"""A data set from any kind of file."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.core.representations.base import Block
from ksda.inputs import cells, ids
from ksda.inputs.dataset import Dataset, Remarks
from ksda.inputs.files import labels
from ksda.inputs.files.arranging import open_for_model, open_labelled
from ksda.inputs.files.model_rows import ModelRows
from ksda.inputs.files.roles import Labelling, Roles, asked_roles, find_labelling
from ksda.inputs.files.traces import of_traces, with_axes
from ksda.inputs.numbers import Tally
from ksda.inputs.other_axis import on_axes
from ksda.inputs.samples.base import in_array
from ksda.inputs.scan import Scan
from ksda.inputs.schema import FileOptions, Schema
from ksda.inputs.sheet import Hints, Sheet, match_names


def read_dataset(path: Path, roles: Roles, hints: Hints | None = None) -> Dataset:
    return training_set(*open_labelled(path, roles, hints := hints or Hints()), hints)


def training_set(sheet: Sheet, roles: Roles, hints: Hints, carried: Sequence[str] = ()) -> Dataset:
    """Its columns decide the schema. Any that are `carried` go to the origin, and not into X."""
    sheet = with_axes(sheet)
    labelling, asked = find_labelling(sheet, roles), asked_roles(sheet, roles)
    aside = _places(carried, sheet)
    categorical = {place for place, role in asked.items() if role == "categorical"}
    scan = Scan(sheet, labelling.places | aside | categorical)
    choice, target = labels.Choice(), labelling.target
    if target is not None:
        choice = labels.Choice.asked(hints, texts := cells.texts(scan.texts[target]), sheet)
        scan.use_rows(labels.choose_rows(texts, choice, sheet.notes))
        labels.check_classes(texts[scan.is_used], sheet, target, is_named=roles.target is not None)
    if (place := labelling.weights) is not None and not roles.keeps_weightless:
        is_used = scan.is_used.copy()
        is_used[is_used] = labels.read_weights(scan.used[place], place, sheet) > 0
        scan.use_rows(is_used)

    options = FileOptions(
        target=None if target is None else sheet.names[target],
        groups=None if labelling.groups is None else sheet.names[labelling.groups],
        kept_classes=choice.kept,
        dropped_classes=choice.dropped,
        decimal=sheet.decimal,
        is_turned=sheet.is_turned,
        first_index=sheet.first_index,
        picture=sheet.picture,
        long=hints.long,
        columns=hints.columns or sheet.family,
        missing=tuple(hints.missing),
    )
    samples = None if sheet.samples is None else in_array(sheet.samples)[scan.is_used]
    if samples is not None and sheet.picture is None:
        found = of_traces(list(samples), sheet.notes)
        quantity = next((trace.quantity for trace in samples if trace.quantity), "")
        options = replace(options, sample_kind=samples[0].kind, quantity=quantity)
        schema = replace(found.schema, options=options)
        data = _dataset(scan, labelling, schema, {}, found.features, Tally(), aside)
        return replace(data, samples=found.samples)

    kinds, left_out = scan.kinds(asked, labelling.places | aside)
    if not kinds:
        besides = "" if target is None else f" besides {sheet.names[target]!r}"
        raise InputError(
            f"{sheet.path} has no feature columns{besides}. "
            "Name any that looks like an ID, but is not, in --keep."
        )
    names = [sheet.names[place] for place in kinds]
    match_names(names, names, sheet.path)  # refuses several kept columns without a name
    encoding, features, tally = scan.learn(kinds, target, hints.below_limit or "half")
    shape = sheet.picture or sheet.shape
    schema = Schema(encoding, options=options)
    if shape and math.prod(shape) == encoding.n_numeric:  # else --ignore has broken the shape
        schema = schema.with_blocks(Block("auto", 0, shape))
    data = _dataset(scan, labelling, schema, left_out, features, tally, aside)
    is_shrunk = samples is not None and any(photo.shape != sheet.picture for photo in samples)
    return replace(data, samples=samples) if is_shrunk else data


def read_test_set(
    path: Path, schema: Schema, roles: Roles, hints: Hints, ids: Sequence[str] = ()
) -> Dataset:
    return new_set(*open_for_model(path, schema, roles, hints), hints, ids)


def new_set(
    sheet: Sheet, roles: Roles, schema: Schema, hints: Hints, carried: Sequence[str] = ()
) -> Dataset:
    """Rows that are read as a fitted model's training file was, with any labels that they have."""
    sheet, encoding, options = with_axes(on_axes(sheet, schema)), schema.encoding, schema.options
    has_names = encoding.has_header if sheet.samples is None else options.target in sheet.names
    if roles.target is None and options.target is not None and has_names:
        roles = replace(roles, target=options.target)
    elif roles.target is None and sheet.width == encoding.width > encoding.target_place:
        roles = replace(roles, target=str(encoding.target_place + 1))
    if roles.groups is None and has_names and options.groups in sheet.names:
        roles = replace(roles, groups=options.groups)
        sheet.notes.append(f"rows are grouped by {options.groups!r}, as in the fit; see --groups")
    labelling, aside = find_labelling(sheet, roles), _places(carried, sheet)
    features, target = ModelRows.of(sheet, schema, labelling.places | aside), labelling.target
    if target in (places := features.places):
        raise InputError(
            f"Column {sheet.names[target]!r} of {sheet.path} is one of the model's features. "
            "Name the labels with --target, or give --metadata."
        )
    scan = Scan(sheet, labelling.places | aside | set(features.text_places))
    if target is not None:
        asked = labels.Choice.asked(hints, texts := cells.texts(scan.texts[target]), sheet)
        remembered = labels.Choice(options.kept_classes, options.dropped_classes + asked.dropped)
        scan.use_rows(labels.choose_rows(texts, asked if asked.kept else remembered, sheet.notes))
        schema = replace(schema, options=replace(options, target=sheet.names[target]))
    if not scan.is_used.any():
        raise InputError(f"{sheet.path} has no rows with a label to test on. See --target.")
    others = {p for p in scan.used if p < sheet.width} - {*places, *labelling.places, *aside}
    left_out = {p: why for p in sorted(others) if (why := ids.id_reason(sheet, p, scan.used[p]))}
    if places:
        X, tally = scan.features(encoding, places)
        X = schema.prepared(X)
    else:
        frame, rows = pd.concat(sheet.read(whole=True)), np.flatnonzero(scan.is_used)
        X, tally = features(frame.iloc[rows], rows), features.tally
    return replace(
        _dataset(scan, labelling, schema, left_out, X, tally, aside | others), is_prepared=True
    )


def _places(names: Sequence[str], sheet: Sheet) -> set[int]:
    """Of those that the sheet has."""
    return {p for p in match_names(list(names), sheet.names, sheet.path) if p is not None}


def _dataset(
    scan: Scan,
    labelling: Labelling,
    schema: Schema,
    left_out: dict[int, str],
    X: Any,
    tally: Tally,
    aside: set[int],
) -> Dataset:
    """Add to the features X all that the sheet says of its rows."""
    sheet, (target, groups, weights) = scan.sheet, labelling
    if tally.below and schema.encoding.below_limit:
        sheet.notes.append(f"read {tally.describe_below(schema.encoding.below_limit)}")
    if weights is not None:
        sheet.notes.append(f"rows are weighted by {sheet.names[weights]!r}; see --weights")
    reasons = {scan.name(place): why for place, why in left_out.items()}
    n_unlabelled = 0 if target is None else labels.count_unlabelled(scan.texts[target])

    named = [place for place, role in sheet.declared.items() if role == "ID" and place in scan.used]
    named += [place for place, why in left_out.items() if ids.names_rows(why)]
    # A column without a name is most likely a row number, so any other ID comes before it.
    named.sort(key=lambda place: place not in sheet.declared and not sheet.names[place])
    others = [
        *(p for p in left_out if p in scan.used),
        *sorted(aside),
        *range(sheet.width, len(sheet.names)),
    ]
    return Dataset(
        X,
        schema,
        scan.origin(place for place in dict.fromkeys(named + others) if place != target),
        None if target is None else labels.read_labels(scan.used[target]),
        None if groups is None else labels.read_groups(scan.used[groups], groups, sheet),
        None if weights is None else labels.read_weights(scan.used[weights], weights, sheet),
        tuple(dict.fromkeys(scan.name(place) for place in named if place != target)),
        Remarks(reasons, list(dict.fromkeys(sheet.notes)), n_unlabelled, tally),
    )
