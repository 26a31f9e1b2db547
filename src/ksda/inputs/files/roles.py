"""Which columns hold the labels, the groups and the weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ksda._utils.validation import InputError, NoLabelsError
from ksda.inputs.ids import reason_by_name
from ksda.inputs.known_names import FEATURE_NAMES, LINEAGE_COLUMN
from ksda.inputs.sheet import Sheet, listed

_LABELS = re.compile(r".*(class|label|target|type|category|function|family|status)|y|group", re.I)


@dataclass(frozen=True)
class Roles:
    """Columns that the user named."""

    target: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    groups_if_present: str | None = None
    weights: str | None = None
    has_labels: bool = True
    keeps_weightless: bool = True  # whether the rows of weight zero are read at all


class Labelling(NamedTuple):
    """The places of the columns that describe a row, and are no features."""

    target: int | None
    groups: int | None
    weights: int | None

    @property
    def places(self) -> set[int]:
        return {place for place in self if place is not None}


def find_labelling(sheet: Sheet, roles: Roles) -> Labelling:
    if len(sheet.names) < 2 and roles.has_labels and sheet.samples is None:
        raise InputError(
            f"{sheet.path} has only one column. If its cells are set apart by something unusual, "
            "give --delimiter."
        )
    usual = roles.groups_if_present if roles.groups_if_present in sheet.names else None
    groups = sheet.find(name, "--groups") if (name := roles.groups or usual) else None
    weights = next((place for place, role in sheet.declared.items() if role == "weight"), None)
    if roles.weights is not None:
        weights = sheet.find(roles.weights, "--weights")
    if not roles.has_labels:
        return Labelling(None, groups, weights)
    if roles.target is not None:
        target = sheet.find(roles.target, "--target")
    else:
        target = _usual_target(sheet, {groups, weights})
        if (name := sheet.names[target].rpartition(".")[0]) in sheet.repeated:
            raise InputError(f"{sheet.path} has more than one column named {name!r}. Rename them.")
    for flag, place in (("--groups", groups), ("--weights", weights)):
        if place == target:
            raise InputError(f"--target and {flag} name the same column.")
    return Labelling(target, groups, weights)


def _usual_target(sheet: Sheet, taken: set[int | None]) -> int:
    """The one that the format names, or else the last."""
    usual = None if sheet.usual_target is None else sheet.find(sheet.usual_target, "--target")
    if usual is not None and usual not in taken:
        return usual
    free = [place for place in range(len(sheet.names)) if place not in taken]
    extras = [place for place in free if place >= sheet.width and sheet.declared.get(place) != "ID"]
    if len(extras) > 1:
        names = [sheet.names[place] for place in extras]
        raise InputError(f"Name the labels in {sheet.path} with --target: {listed(names)}.")
    if extras:
        return extras[0]
    if sheet.is_pivoted or sheet.samples is not None:
        raise NoLabelsError(
            f"{sheet.path} holds no labels for its samples. Give a table of them with --metadata."
        )
    if sheet.matrix is not None:
        raise NoLabelsError(f"{sheet.path} holds no labels. Give them with --target labels.npy.")
    if sheet.is_turned and sheet.has_header:
        raise NoLabelsError(
            f"Name the row of {sheet.path} that holds the labels with --target, or give a file "
            "that holds them with --metadata."
        )
    if sheet.label_row is not None:
        raise InputError(
            f"{sheet.path} seems to have a sample in each column, and labels in the row "
            f"{sheet.label_row!r}. Name that row, or else the labels' column, with --target; "
            "see also --transpose."
        )
    first, last = sheet.names[0], sheet.names[-1]
    lists_features = FEATURE_NAMES.fullmatch(first) and not _LABELS.fullmatch(last)
    if not free or lists_features or LINEAGE_COLUMN.fullmatch(last):
        raise InputError(
            f"{sheet.path} seems to have a sample in each column, and no labels. Give a file of "
            "sample IDs and labels with --metadata. If its rows are to be classified after all, "
            "name the labels with --target."
        )
    return free[-1]


def asked_roles(sheet: Sheet, roles: Roles) -> dict[int, str]:
    """By place: "categorical", "keep" or "ignore", as the user or else the format says."""
    asked = {
        place: role
        for place, role in sheet.declared.items()
        if role == "categorical" and not reason_by_name(sheet, place)
    }
    for flag in ("keep", "categorical", "ignore"):
        for name in getattr(roles, flag):
            place = sheet.find(name, f"--{flag}")
            if place >= sheet.width and flag != "ignore":
                raise InputError(f"--{flag}: {name!r} describes the samples, and is no feature.")
            asked[place] = flag
    return asked
