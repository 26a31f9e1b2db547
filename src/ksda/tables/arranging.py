"""Opening a file for training, or for a fitted model."""

from dataclasses import replace
from pathlib import Path

from ksda.data.sheet import Hints, Sheet
from ksda.representations.columns import ColumnEncoder
from ksda.tables.formats.arrays import open_npy
from ksda.tables.opening import open_sheet
from ksda.tables.roles import Roles


def open_labelled(path: Path, roles: Roles, hints: Hints) -> tuple[Sheet, Roles]:
    if path.suffix.lower() == ".npy" and (roles.target or "").lower().endswith(".npy"):
        return open_npy(path, hints, Path(roles.target or "")), replace(roles, target=None)
    return open_sheet(path, hints), roles


def open_for_model(
    path: Path, encoder: ColumnEncoder, roles: Roles, hints: Hints
) -> tuple[Sheet, Roles, ColumnEncoder]:
    hints = replace(
        hints,
        expected_names=encoder.names if encoder.has_header else (),
        picture=encoder.picture,
        usual_decimal="," if encoder.decimal == "," else None,
    )
    encoder = replace(encoder, below_limit=hints.below_limit or encoder.below_limit)
    return *open_labelled(path, roles, hints), encoder
