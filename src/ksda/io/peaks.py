"""The peaks of a mass spectrometer's feature table, which are known by their m/z and their time.

MZmine, XCMS and MS-DIAL number the peaks anew in each alignment, so row 188 of the next table is
another peak. A model therefore remembers where each of its peaks lay, and finds it again there.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ksda._utils.arrays import Floats, Indices, Texts
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.names import Name
from ksda.io.layout import FileTable, Layout

# One peak in two alignments: its m/z may differ by 15 ppm, or by 0.003 if that is more, and its
# retention time by a fortieth of the run. That is half a minute in twenty, in whatever unit.
_PPM, _LEAST_MASS, _SHARE_OF_RUN = 15, 0.003, 0.025
_MOST_DRIFT, _ANCHORS_AT_ONCE = 4, 25  # times that difference in time; peaks in a running median
_FEWEST_FOUND = 0.5  # of the model's peaks. With fewer, the answers would rest on stand-ins.


def peaks_named(table: FileTable, names: Texts, layout: Layout) -> tuple[Texts, Layout]:
    """The names of the rows of a table that is to be turned, and a layout that has their places.

    In a model's next file, each peak gets the name that it had in training. Names that stand for
    something, as those of compounds do, are left as they are.
    """
    places = _places(table)
    if places is None:
        return names, layout
    if layout.trained is None:
        are_numbered = len({re.sub(r"[\d._]+", "", name) for name in names}) == 1
        if are_numbered and len(set(names)) == len(names):
            peaks = dict(zip(names, map(tuple, places.tolist()), strict=True))
            layout = replace(layout, peaks=peaks)
        return names, layout
    wanted = [name for name in layout.expected if name in layout.trained.peaks]
    if not wanted:
        return names, layout
    ours, theirs = _pairs(np.array([layout.trained.peaks[name] for name in wanted]), places)
    if len(ours) < _FEWEST_FOUND * len(wanted):
        raise InputError(
            f"{table.name} has only {len(ours):,} of the model's {len(wanted):,} peaks, by their "
            "m/z and retention time. Align it together with the training runs, and fit again."
        )
    renamed = np.array([f"new peak {name}" for name in names], dtype=object)
    renamed[theirs] = np.array(wanted, dtype=object)[ours]
    if (renamed[theirs] != names[theirs]).any():
        table.note("peaks", len(ours), value=f"{len(wanted):,}")
    return renamed, layout


def _places(table: FileTable) -> Floats | None:
    """Each row's m/z and retention time, if the table has both. A row of labels gets zeros."""
    names = [next(filter(kind.fits, table.names), None) for kind in (Name.MASS, Name.RETENTION)]
    if None in names:
        return None
    columns = [cells.numbers(table.frame[name], table.decimal).values for name in names]
    return np.nan_to_num(np.column_stack(columns))


def _pairs(known: Floats, new: Floats) -> tuple[Indices, Indices]:
    """The rows of the two that are the same peaks.

    Isomers have one m/z and may lie close in time. So the nearest pairs are made first, and no peak
    is used twice.
    """
    units = np.array([_PPM * 1e-6, _SHARE_OF_RUN * known[:, 1].max() or 1])

    def in_units(places: Floats) -> Floats:
        # On this scale a step is a fixed share of a large m/z, and a fixed amount of a small one.
        masses = np.arcsinh(places[:, 0] * units[0] / _LEAST_MASS)
        return np.asarray(np.column_stack([masses, places[:, 1]]) / units)

    known, new = in_units(known), in_units(new)
    near = _near(known + _drift(known, new), new)
    found: dict[int, int] = {}
    taken = set()
    for ours, theirs, _ in np.sort(near, order=["v", "i", "j"]).tolist():
        if ours not in found and theirs not in taken:
            found[ours] = theirs
            taken.add(theirs)
    return np.array(list(found), np.intp), np.array(list(found.values()), np.intp)


def _drift(known: Floats, new: Floats) -> Floats:
    """How far the known peaks have moved together, as when a column ages.

    Without this, an isomer would often be nearer than the peak itself. It is measured on the peaks
    that have just one candidate, and may change along the run.
    """
    loosely = np.array([1, _MOST_DRIFT])
    near = _near(known / loosely, new / loosely)
    anchors = near[np.bincount(near["i"])[near["i"]] == 1]
    if not len(anchors):
        return np.zeros_like(known)
    anchors = anchors[np.argsort(known[anchors["i"], 1], kind="stable")]
    moves = pd.DataFrame(new[anchors["j"]] - known[anchors["i"]])
    usual = moves.rolling(_ANCHORS_AT_ONCE, min_periods=1, center=True).median().to_numpy()
    return np.column_stack(
        [np.interp(known[:, 1], known[anchors["i"], 1], each) for each in usual.T]
    )


def _near(known: Floats, new: Floats) -> Any:
    """A record for each pair within one unit: its rows `i` and `j`, and its distance `v`."""
    return KDTree(known).sparse_distance_matrix(KDTree(new), 1, output_type="ndarray")
