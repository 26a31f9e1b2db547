"""Covariates, such as age and sex: columns of the samples' origin that become a block."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs.blocks import side_by_side
from ksda.inputs.dataset import Dataset, Remarks
from ksda.inputs.numbers import Tally
from ksda.inputs.scan import Scan
from ksda.inputs.schema import COVARIATES, Schema
from ksda.inputs.sheet import Sheet, listed, match_names


def with_covariates(data: Dataset, names: Sequence[str], block_name: str) -> Dataset:
    """With these columns of the origin as a further block. `block_name` is for the data's own."""
    if not names:
        return data
    if COVARIATES in data.schema.parts:
        raise ValueError(f"X has a block named {COVARIATES!r} already. Rename it.")
    sheet = _sheet(data.origin, names)
    if sheet is None:
        raise InputError(
            f"The covariates {listed(names)} must be columns of the data, or of its sample sheet. "
            f"The sheet has {listed(list(map(str, data.origin))) or 'no columns'}; see --metadata."
        )
    scan = Scan(sheet, set())
    kinds, left_out = scan.kinds({}, ())
    for place, reason in left_out.items():
        raise InputError(f"The covariate {sheet.names[place]!r} cannot be used: it is {reason}.")
    encoding, features, tally = scan.learn(kinds, None, "half")
    covariates = Dataset(features, Schema(encoding), data.origin[[]], remarks=Remarks(tally=tally))
    data = replace(data, origin=data.origin.drop(columns=sheet.names))
    parts = {name: data.part(name) for name in data.schema.parts} or {block_name: data}
    joined = side_by_side(parts | {COVARIATES: covariates})
    if not data.schema.parts:
        return joined
    data.remarks.tally.missing.update(tally.missing)
    return replace(
        joined, remarks=data.remarks, schema=replace(joined.schema, options=data.schema.options)
    )


def covariate_features(origin: pd.DataFrame, schema: Schema) -> Floats | None:
    """A fitted model's covariates for new rows, or None if their origin does not have them all."""
    encoding, tally = schema.parts[COVARIATES].encoding, Tally()
    if (sheet := _sheet(origin, encoding.names)) is None:
        absent = listed([name for name in encoding.names if _sheet(origin, [name]) is None])
        warnings.warn(f"No file has the covariate(s) {absent}; see --metadata.", stacklevel=2)
        return None
    features = encoding.read(next(sheet.read()), list(range(sheet.width)), sheet, tally)
    tally.warn(encoding.below_limit)
    return features


def _sheet(origin: pd.DataFrame, names: Sequence[str]) -> Sheet | None:
    """These columns as a sheet of their own, to be read as a file's would be."""
    places = match_names(list(dict.fromkeys(names)), list(map(str, origin)), Path("The sheet"))
    if None in places:
        return None
    frame = origin.iloc[:, [place or 0 for place in places]]
    block = frame.set_axis(range(len(places)), axis=1).set_axis(range(1, len(frame) + 1))
    path, columns = Path("The covariates"), list(map(str, frame))
    return Sheet(path, columns, True, lambda *_: iter([block]), may_hold_ids=False)
