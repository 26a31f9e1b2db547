"""A training set whose samples are spectra or recordings, and not the rows of a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ksda.core.representations.base import Block
from ksda.inputs.arguments import of_samples
from ksda.inputs.dataset import Dataset
from ksda.inputs.encoding import Encoding
from ksda.inputs.samples import spectra
from ksda.inputs.samples.base import in_array
from ksda.inputs.samples.trace import Trace
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Sheet, plain


def of_traces(traces: list[Trace], notes: list[str]) -> Dataset:
    """The features and the schema, without labels. What was decided is added to the notes."""
    if traces[0].kind == "spectrum":
        return _of_spectra(traces, notes)
    data = of_samples(in_array(traces))
    lengths, rates = {t.shape[1] for t in traces}, {t.rate for t in traces if t.rate}
    if len(lengths) > 1:
        notes.append(f"{traces[0].kind}s of {min(lengths):,} to {max(lengths):,} readings")
    if len(rates) > 1:
        notes.append(f"brought sounds of {len(rates)} rates to the lowest, {min(rates):,.0f} Hz")
    if n_gaps := sum(int(np.isnan(trace.values).sum()) for trace in traces):
        notes.append(f"filled {n_gaps:,} gap(s) from the readings before and after them")
    # If an array can say all that the files did, that is what the user gets.
    is_plain = len(lengths) == 1 and not any(
        t.rate or t.channels or t.axis is not None for t in traces
    )
    return replace(data, samples=None) if is_plain else data


def _of_spectra(traces: list[Trace], notes: list[str]) -> Dataset:
    axis, unit = spectra.common_axis(traces, notes)
    encoding = Encoding.of_numbers(len(axis), spectra.names_of(axis))
    schema = Schema(encoding, (Block("curve", 0, (len(axis),), axis, unit),))
    return Dataset(
        spectra.on_axis(traces, axis, unit), schema, pd.DataFrame(index=range(len(traces)))
    )


def with_axes(sheet: Sheet) -> Sheet:
    """With a column `axis`, if the sheet's spectra lie on several. A study checks for those."""
    if not sheet.samples or sheet.picture or sheet.samples[0].kind != "spectrum":
        return sheet
    labels = spectra.axis_labels(sheet.samples)
    if len(set(labels)) == 1 or "axis" in map(plain, sheet.names):
        return sheet
    return sheet.with_extras(pd.DataFrame({"axis": labels}), sheet.usual_target)
