"""A data set, whatever it was read from."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, copy_rows, is_dask, take_rows
from ksda.inputs import cells
from ksda.inputs.numbers import Tally
from ksda.inputs.samples.base import Samples
from ksda.inputs.schema import Schema
from ksda.inputs.units import Units, can_link, find_units
from ksda.inputs.weights import weighted_rows


@dataclass(frozen=True)
class Remarks:
    """What reading decided, for the user to check."""

    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by column
    notes: list[str] = field(default_factory=list)
    n_unlabelled: int = 0
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Samples, with their labels and their origin. `ksda.read` returns one.

    Attributes
    ----------
    X : DataFrame, array or sparse matrix
        The measurements, in a form that `fit`, `predict` and `assess` take. A table with names or
        categories is a frame, and so are spectra, whose names are their axis. Other arrays and
        images keep their shape, and gaps are NaN. Recordings of unequal length, sounds and
        photographs are an array with an object for each, which `numpy.asarray` turns into its
        values.
    y, groups, weights : array of shape (n_rows,), or None
        Each sample's label, its subject or batch, and how much it counts. Labels are integers if
        they all are, and otherwise text.
    ids : array of shape (n_rows,), or None
        Each sample's ID, as text.
    sheet : DataFrame
        What else is known of each sample, as text: the columns that were left out as IDs or dates,
        those of the sample sheet, and a sample's file and folder. None of these is a feature.

    Examples
    --------
    >>> import ksda, pathlib
    >>> _ = pathlib.Path("rows.csv").write_text("id,mass,kind\\nS1,1.5,a\\nS2,2.5,b\\nS3,1.4,a")
    >>> data = ksda.read("rows.csv")
    >>> data.ids.tolist(), data.X.shape
    (['S1', 'S2', 'S3'], (3, 1))
    """

    # Rows × the encoding's features, with NaN in the gaps. They may be an array, a mapped file, a
    # sparse matrix, a large frame of numbers or a Dask array.
    features: Any
    schema: Schema
    origin: pd.DataFrame  # its index is each row's place in the caller's data
    y: Any = None
    groups: Any = None
    weights: Floats | None = None
    id_names: tuple[str, ...] = ()  # the origin's columns that are IDs, the likeliest first
    remarks: Remarks = field(default_factory=Remarks)
    given: Any = None  # the caller's own X
    samples: Samples | None = None  # the recordings or images, if the features are not all of them
    is_prepared: bool = False  # whether the features have been through all of the schema's steps
    known_units: Units | None = None  # for a subset, the units that were found in the whole
    place: Callable[[Floats], Any] | None = None  # moves the complete rows to a cluster, if any

    def __repr__(self) -> str:
        return f"<Dataset of {self.n_rows:,} rows and {self.schema.n_columns:,} columns>"

    @property
    def n_rows(self) -> int:
        return len(self.origin)

    @cached_property
    def X(self) -> Any:
        if self.given is not None:
            return self.given
        if self.samples is not None:
            return self.samples
        encoding, features = self.schema.encoding, self.features
        if self.schema.parts:
            return {name: self.part(name).X for name in self.schema.parts}
        if encoding.has_header or encoding.categories:
            frame = encoding.as_frame(validation.as_numbers(features))
            if encoding.categories:  # a row of nothing but gaps has no categories either
                frame = frame.where(
                    np.repeat(~np.isnan(features).all(axis=1)[:, None], frame.shape[1], 1)
                )
            frame.attrs["keep"] = True  # the IDs are gone already, so `fit` must drop no more
            return frame
        shapes = [block.shape for block in self.schema.blocks if len(block.shape) > 1]
        return features.reshape(-1, *shapes[0]) if shapes else features

    @property
    def ids(self) -> NDArray[Any] | None:
        return cells.texts(self.origin[self.id_names[0]]) if self.id_names else None

    @property
    def sheet(self) -> pd.DataFrame:
        return self.origin.reset_index(drop=True)

    @cached_property
    def classes(self) -> NDArray[Any]:
        classes = validation.encode("y", self.y)[0]
        validation.check_label_type(classes)
        return classes

    @cached_property
    def labels(self) -> Indices:
        """Each row's place among the classes. Without labels, all rows are in one."""
        if self.y is None:
            return np.zeros(self.n_rows, np.intp)
        return np.asarray(np.searchsorted(self.classes, self.y))

    @cached_property
    def units(self) -> Units:
        """The rows that must be held out together. Any step that uses the labels respects these."""
        return self.known_units or find_units(self.features, self.labels, self.groups)

    @property
    def kept_together(self) -> NDArray[Any] | None:
        """What to pass on as `groups`: the user's own, or else the near copies.

        Exact copies need no groups, since even a fit that reads in blocks can tell them by a hash.
        """
        if self.groups is not None or not can_link(self.features):
            return self.groups  # type: ignore[no-any-return]
        return self.units.numbers if self.units.kind == "near copies" else None

    def take(self, rows: Indices) -> Self:
        """Some of the rows, with the units that were found among all."""
        units = self.units._replace(numbers=self.units.numbers[rows])
        return replace(self._take(rows), known_units=units)

    def part(self, name: str) -> Self:
        """One of several blocks alone."""
        features = self.features[:, self.schema.features_by_part()[name]]
        return replace(self, features=features, schema=self.schema.parts[name], given=None)

    def with_only(self, names: Collection[str]) -> Self:
        """With gaps in place of all other blocks, so that a model answers from these."""
        features = np.array(self.features, dtype=np.float64)
        for name, places in self.schema.features_by_part().items():
            if name not in names:
                features[:, places] = np.nan
        return replace(self, features=features, given=None, known_units=self.units)

    def computed(self) -> Self:
        """In this process's memory, if it was held by Dask."""
        if not is_dask(self.features):
            return self
        X, y, groups = import_module("dask").compute(self.features, self.y, self.groups)
        y = None if y is None else validation.label_column("y", y)
        groups = None if groups is None else validation.label_column("groups", groups)
        return replace(self, features=X, y=y, groups=groups)

    def weighted(self, sample_weight: Any) -> Self:
        """Without the rows of zero weight, which are neither fitted nor tested."""
        kept, weights = weighted_rows(sample_weight, self.n_rows)
        return replace(self if kept is None else self._take(kept), weights=weights)

    def _take(self, rows: Indices) -> Self:
        is_array = isinstance(self.features, np.ndarray)
        features = copy_rows(self.features, rows) if is_array else take_rows(self.features, rows)
        names = ("origin", "y", "groups", "weights", "given", "samples")
        parts = {name: vars(self)[name] for name in names}
        taken = {name: take_rows(part, rows) for name, part in parts.items() if part is not None}
        return replace(self, features=features, known_units=None, **taken)
