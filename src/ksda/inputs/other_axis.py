"""A table of new spectra whose axis is not quite the model's."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda.core.representations.base import Block
from ksda.inputs.encoding import Encoding
from ksda.inputs.frames import sheet_of
from ksda.inputs.numbers import Tally
from ksda.inputs.readings import axis_of
from ksda.inputs.samples.spectra import UNITS, check_coverage, check_unit, interpolated, span
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Sheet, match_names


def on_axes(sheet: Sheet, schema: Schema) -> Sheet:
    """With the model's own readings in place of the sheet's, if those lie on another axis.

    A sheet whose readings are all among the model's is left alone: it has lost some columns.
    """
    if not (sheet.has_header and schema.encoding.has_header) or schema.sampling:
        return sheet
    for block in schema.blocks:
        if block.axis is not None and len(block.shape) == 1:
            sheet = _on_axis(sheet, block, schema.encoding)
    return sheet


def frame_on_axes(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    if all(block.axis is None for block in schema.blocks) or schema.sampling:
        return frame
    encoding, block = schema.encoding, schema.blocks[0]
    axis = None if encoding.has_header or block.structure != "curve" else numeric_axis(frame)
    if axis is not None and block.axis is not None and not np.array_equal(axis, block.axis):
        check_coverage("X", axis, block.axis)
        warnings.warn(f"X: {_note(axis, block.axis)}.", stacklevel=2)
        return pd.DataFrame(interpolated(validation.as_numbers(frame), axis, block.axis))
    if frame.columns[::-1].tolist() == encoding.columns:
        return frame.iloc[:, ::-1]
    if (moved := on_axes(sheet := sheet_of(frame), schema)) is sheet:
        return frame
    warnings.warn(f"X: {moved.notes[-1]}.", stacklevel=2)
    return next(moved.read()).set_axis(moved.names, axis=1)


def numeric_axis(frame: pd.DataFrame) -> Floats | None:
    """The columns' labels, if they are floats in order, as pivoting a table of spectra gives."""
    labels = frame.columns
    is_in_order = labels.is_monotonic_increasing or labels.is_monotonic_decreasing
    is_axis = labels.dtype.kind == "f" and len(labels) > 1 and labels.is_unique and is_in_order
    return labels.to_numpy(float) if is_axis else None


def _on_axis(sheet: Sheet, block: Block, encoding: Encoding) -> Sheet:
    wanted, own = encoding.names[block.columns], sheet.names[: sheet.width]
    if set(wanted) <= set(own) or None not in (found := match_names(wanted, own, sheet.path)):
        return sheet
    places = _readings(own, {*encoding.names} - {*wanted}, block.unit)
    axis, unit = axis_of([own[place] for place in places]) if len(places) > 1 else (None, "")
    if axis is None or set(places) <= set(found) or _only_counts(axis):
        return sheet
    assert block.axis is not None
    check_unit(sheet.path, unit, block.unit, "the model's axis is")
    check_coverage(sheet.path, axis, model_axis := block.axis)
    others = sorted({*range(len(sheet.names))} - {*places})
    before = [place for place in others if place < places[0]]
    old_places = [*before, *[-1] * len(wanted), *others[len(before) :]]
    reader = Encoding.of_numbers(len(places), [own[place] for place in places])

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        for frame in sheet.blocks({old_places[place] for place in as_typed} - {-1}, whole):
            values = interpolated(reader.read(frame, places, sheet, Tally()), axis, model_axis)
            parts = frame[before], pd.DataFrame(values, frame.index), frame[others[len(before) :]]
            yield pd.concat(parts, axis=1, ignore_index=True)

    return replace(
        sheet,
        names=[*own[: len(before)], *wanted, *(sheet.names[p] for p in others[len(before) :])],
        blocks=blocks,
        declared={old_places.index(p): role for p, role in sheet.declared.items() if p in others},
        notes=[*sheet.notes, _note(axis, model_axis)],
        typed_rows=None,
    )


def _note(axis: Floats, wanted: Floats) -> str:
    return f"interpolated the spectra, from {span(axis)}, onto the model's axis, {span(wanted)}"


def _only_counts(axis: Floats) -> bool:
    """Names such as V1, V2 and V3 count their columns, and say nothing of where each lies."""
    return axis[0] in (0, 1) and bool((np.diff(axis) == 1).all())


def _readings(names: list[str], taken: set[str], unit: str) -> list[int]:
    """The columns that are named by a number, with the same text around it as most of them."""
    found = {p: axis_of([name]) for p, name in enumerate(names) if name not in taken}
    units = pd.Series(
        {p: own for p, (axis, own) in found.items() if axis is not None}, dtype=object
    )
    if units.empty or (unit and (commonest := units.mode()[0]) and _is_other_name(commonest, unit)):
        return []
    return units.index[units == units.mode()[0]].tolist()


def _is_other_name(text: str, unit: str) -> bool:
    """Columns such as gene1 and gene2 are no readings of a model whose own are nm400 and nm402."""
    return text.lower() != unit.lower() and not {text, unit} <= UNITS
