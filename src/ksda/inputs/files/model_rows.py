"""A fitted model's features, from a new file."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.validation import InputError
from ksda.inputs.encoding import Encoding
from ksda.inputs.matching import locate
from ksda.inputs.numbers import Tally
from ksda.inputs.readings import readings_among
from ksda.inputs.samples import spectra
from ksda.inputs.samples.pictures import Pictures
from ksda.inputs.samples.trace import Trace
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Sheet


@dataclass(frozen=True, eq=False)
class ModelRows:
    """`places` holds the sheet's place for each of the model's columns.

    It is empty if the model takes the sheet's samples whole, whatever their size.
    """

    sheet: Sheet
    schema: Schema
    places: list[int]
    tally: Tally = field(default_factory=Tally)

    @classmethod
    def of(cls, sheet: Sheet, schema: Schema, besides: Collection[int]) -> Self:
        """The columns at `besides` are known to be no features."""
        is_of_images = schema.sample_kind == "image" or isinstance(schema.sampling, Pictures)
        if is_of_images != (sheet.picture is not None) and not (schema.sampling and sheet.shape):
            was = "was" if is_of_images else "was not"
            raise InputError(f"The model {was} fitted on images, so it cannot read {sheet.path}.")
        has_traces = sheet.samples is not None and sheet.picture is None
        is_whole = has_traces or (
            schema.holds_only_samples and (sheet.picture or _readings(sheet, schema))
        )
        return cls(sheet, schema, [] if is_whole else locate(schema.encoding, sheet, *besides))

    @property
    def text_places(self) -> list[int]:
        return self.places[self.schema.encoding.n_numeric :]

    def __call__(self, frame: pd.DataFrame, rows: Indices) -> Any:
        """The prepared features of one of the sheet's blocks, which holds these rows of it."""
        sheet, schema, verbose = self.sheet, self.schema, sys.stderr.isatty()
        if self.places and sheet.matrix is not None:
            return schema.prepared(sheet.matrix[rows][:, self.places])
        if self.places:
            features = schema.encoding.read(frame, self.places, sheet, self.tally)
            return schema.prepared(features, verbose)
        if sheet.samples is None:
            places = list(_readings(sheet, schema))
            encoding = replace(Encoding.of_numbers(len(places)), below_limit="gap")
            values = encoding.read(frame, places, sheet, Tally())
            return schema.of_samples(list(values.reshape(len(rows), *sheet.shape or [-1])), verbose)
        samples = [sheet.samples[row] for row in rows]
        if sheet.picture is None and samples[0].kind == "spectrum":
            return schema.prepared(self._on_axis(samples))
        if schema.sample_kind == "spectrum":
            raise InputError(f"The model was fitted on spectra, but {sheet.path} holds recordings.")
        return schema.of_samples(samples, verbose)

    def _on_axis(self, traces: list[Trace]) -> Any:
        schema, sheet = self.schema, self.sheet
        block = schema.blocks[0] if len(schema.blocks) == 1 and not schema.sampling else None
        if block is None or block.axis is None or block.size != schema.encoding.n_features:
            raise InputError(
                f"{sheet.path} holds spectra, but the model was not fitted on spectra alone, with "
                "their wavelengths as the names of the columns."
            )
        wanted = schema.options.quantity
        for trace in (trace for trace in traces if wanted and trace.quantity not in ("", wanted)):
            raise InputError(f"{trace.name} holds {trace.quantity}, but the model takes {wanted}.")
        if any(not np.array_equal(trace.axis, block.axis) for trace in traces):  # type: ignore[arg-type]
            span = spectra.span(block.axis)
            sheet.notes.append(f"interpolated the spectra onto the model's axis, {span}")
        return spectra.on_axis(traces, block.axis, block.unit)


def _readings(sheet: Sheet, schema: Schema) -> range:
    """The columns that hold each row's sample, if those may be more or fewer than the model's.

    That is so in an array of more dimensions, and in a table that starts at the model's first time.
    """
    if sheet.shape:
        return range(sheet.width)
    own = readings_among(sheet.names[: sheet.width]) if sheet.has_header else range(0)
    is_one_channel = len(schema.main_block.shape) == 1 and schema.encoding.has_header
    starts_alike = list(sheet.names[own.start :][:2]) == schema.encoding.names[:2]
    return own if is_one_channel and starts_alike else range(0)
