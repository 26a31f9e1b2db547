"""What a sample is. It is learned once from the training rows, and stored with the model."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda.core.representations.on_block import Block
from ksda.inputs.completion.base import Completion
from ksda.inputs.encoding import Encoding
from ksda.inputs.frames import frame_numbers, has_text, sheet_of
from ksda.inputs.matching import locate
from ksda.inputs.numbers import Tally
from ksda.inputs.readings import axis_of, readings_among
from ksda.inputs.sheet import Picture, listed


@dataclass(frozen=True)
class FileOptions:
    """How the training file was read, so that the next one can be read alike."""

    target: str | None = None
    groups: str | None = None
    positive: str | None = None
    kept_classes: tuple[str, ...] = ()
    dropped_classes: tuple[str, ...] = ()
    decimal: str | None = None
    is_turned: bool = False
    first_index: int | None = None
    picture: Picture | None = None
    long: str | None = None
    columns: str | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Schema:
    """A row becomes numbers in two steps.

    The `encoding` turns its columns into features. It never sees the labels, so a study's folds
    can share one. The `completion` then makes those features dense and fills their gaps. It may see
    the labels, so each fit learns its own.

    `blocks` says which features form a curve or an image. Until a fit has found that out, it holds
    at most a shape that came with the data.
    """

    encoding: Encoding
    blocks: tuple[Block, ...] = ()
    completion: Completion = field(default_factory=Completion)
    options: FileOptions = field(default_factory=FileOptions)
    # Whether it was fitted from Python on nothing but numbers. The names and the order of new
    # columns are then checked as scikit-learn does it, and are not matched up.
    is_plain: bool = False
    # A model of format 1 has an importance for each category, and not one for each column.
    counts_features: bool = False

    @property
    def n_columns(self) -> int:
        return self.encoding.n_features if self.counts_features else self.encoding.n_columns

    @property
    def feature_names(self) -> list[str] | None:
        """For messages."""
        encoding = self.encoding
        return encoding.features if encoding.has_header or encoding.categories else None

    @property
    def takes_columns_by_place(self) -> bool:
        """Whether an array's columns are encoded like a frame's, or are the features already."""
        return bool(self.encoding.categories) and not self.counts_features

    def readings(self, size: int | None = None, *, is_declared: bool = False) -> Block:
        """The features that could form a curve or an image, as a flat block of no structure yet.

        Names decide which they are. But all numeric columns are taken if the user gave just that
        `size`, or declared that there is a structure and the names show none.
        """
        encoding, places = self.encoding, range(self.encoding.n_numeric)
        if encoding.has_header and size != len(places):
            named = readings_among(names := encoding.names[: len(places)])
            if size not in (None, len(named)):  # then the small families must count too
                named = readings_among(names, least_share=0)
            places = places if is_declared and not named else named
        return Block("auto", places.start, (len(places),))

    def with_block(self, block: Block) -> Self:
        """With a row's structure recorded. A curve gets an axis if its columns' names give one."""
        if block.structure == "curve" and len(block.shape) == 1 and self.encoding.has_header:
            axis, unit = axis_of(self.encoding.names[block.columns])
            block = replace(block, axis=axis, unit=unit)
        elif block.structure == "table" and self.blocks and self.blocks[0].size == block.size:
            block = replace(block, shape=self.blocks[0].shape)  # new rows must come in it too
        return replace(self, blocks=(block,))

    def features(self, X: Any) -> Any:
        """The features of a caller's new rows, which are in `standard_form`."""
        encoding = self.encoding
        if isinstance(X, pd.DataFrame):
            return frame_numbers(X) if self.is_plain and not has_text(X) else self._of_frame(X)
        if X.ndim > 2:
            return self._flattened(X)
        # An array may hold the features themselves, or else the columns in their order.
        are_features = X.shape[1] == encoding.n_features != encoding.n_columns
        if are_features and self.takes_columns_by_place and not any(encoding.categories.values()):
            warnings.warn(
                f"X has {X.shape[1]} of the {encoding.n_columns} columns that fit saw, and no "
                f"names. They are taken as those that the model uses: {listed(encoding.features)}.",
                stacklevel=2,
            )
        if are_features or not self.takes_columns_by_place:
            return X
        return self._of_frame(pd.DataFrame(validation.as_numbers(X)))

    def features_of_numbers(self, X: Any) -> Floats:
        """The same for a block of a Dask collection, whose columns are known to be in order."""
        rows, encoding = validation.as_numbers(X), self.encoding
        return rows[:, encoding.source_places] if self.takes_columns_by_place else rows

    def complete(self, features: Any, first_row: int) -> Floats:
        """One block of `features`, checked and ready for the method."""
        rows = self.completion(features, first_row)
        validation.check_finite(rows, lambda: self.feature_names, first_row)
        return rows

    def by_column(self, values: Floats, combine: np.ufunc = np.add) -> Floats:
        """From a line for each feature to a line for each of the caller's columns."""
        if self.counts_features:
            return values
        totals = np.zeros((self.n_columns, *values.shape[1:]))
        combine.at(totals, self.encoding.source_places, values)
        return totals

    def _of_frame(self, frame: pd.DataFrame) -> Floats:
        encoding, sheet, tally = self.encoding, sheet_of(frame), Tally()
        if sheet.names == encoding.features != encoding.columns:
            return frame.to_numpy(dtype=np.float64, na_value=np.nan)
        if sorted(sheet.names) == sorted(encoding.names):  # also where the names are numbers
            places = pd.Index(sheet.names).get_indexer(pd.Index(encoding.names)).tolist()
        else:
            places = locate(encoding, sheet)
        features = encoding.read(next(sheet.blocks((), True)), places, sheet, tally)
        tally.warn_of_surprises(encoding.below_limit)
        return features

    def _flattened(self, X: Floats) -> Floats:
        """The same values in another arrangement would be read as nonsense, so that is refused."""
        for shape in (block.shape for block in self.blocks if len(block.shape) > 1):
            if np.squeeze(X[0]).shape != tuple(n for n in shape if n > 1):
                raise ValueError(
                    f"Each sample in X has the shape {X.shape[1:]}, but the model's have {shape}."
                )
        return X.reshape(len(X), -1)
