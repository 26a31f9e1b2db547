"""What a sample is. It is learned once from the training rows, and stored with the model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core.representations.base import Block
from ksda.inputs.completion.base import Completion
from ksda.inputs.encoding import Encoding
from ksda.inputs.frames import frame_numbers, has_text, sheet_of
from ksda.inputs.matching import locate
from ksda.inputs.normalizing import Normalizing, normalized
from ksda.inputs.numbers import Tally
from ksda.inputs.readings import axis_of, readings_among
from ksda.inputs.samples.base import Samples, Sampling, as_samples
from ksda.inputs.samples.network import Network
from ksda.inputs.samples.pictures import Pictures
from ksda.inputs.samples.recordings import Recordings, warn_of_short_curves
from ksda.inputs.sheet import Picture, listed

COVARIATES = "covariates"  # the name of their block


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
    sample_kind: str = ""  # that of the `Trace`s, if the samples came as those
    quantity: str = ""  # such as "absorbance", if the spectra's files said


@dataclass(frozen=True, eq=False)
class Schema:
    """A row becomes numbers in three steps.

    1. The `encoding` turns its columns into features.
    2. Those are *prepared*. A `sampling` brings recordings or images of any size to one size, and
       adds further views of them. `normalizing` takes out each row's total.
    3. The `completion` makes the features dense, and fills their gaps.

    The first two never see the labels, so a study's folds share them. The last may, so each fit
    learns its own.

    `blocks` says which features form a curve or an image, or get members of their own. Until a fit
    has found their structure, it holds only what came with the data.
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
    sampling: Sampling | None = None
    normalizing: tuple[Normalizing, ...] = ()
    # If the user gave several blocks, the schema that reads each. The `encoding` lists them all.
    parts: "dict[str, Schema]" = field(default_factory=dict)

    @property
    def n_features(self) -> int:
        """Once they are prepared."""
        return self.encoding.n_features + (self.sampling.n_extra if self.sampling else 0)

    def features_by_part(self) -> dict[str, Indices]:
        """Where each part's own features lie. The numeric ones of all parts come first."""
        encodings = [part.encoding for part in self.parts.values()]
        counts = [e.n_numeric for e in encodings] + [e.n_features - e.n_numeric for e in encodings]
        owners = np.repeat(np.tile(np.arange(len(encodings)), 2), counts)
        return {name: np.flatnonzero(owners == n) for n, name in enumerate(self.parts)}

    def blocks_present(self, features: Floats) -> Mask:
        """Rows × parts. A row lacks a part if that holds nothing but gaps."""
        own = self.features_by_part().values()
        return np.column_stack([~np.isnan(features[:, places]).all(axis=1) for places in own])

    @property
    def sample_kind(self) -> str:
        """What the training files held: "spectrum", "recording", "sound", "image", or else ""."""
        return "image" if self.options.picture else self.options.sample_kind

    @property
    def n_columns(self) -> int:
        return self.encoding.n_features if self.counts_features else self.encoding.n_columns

    @property
    def feature_names(self) -> list[str] | None:
        """For messages."""
        encoding = self.encoding
        return encoding.features if encoding.listed_names else None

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

    def with_blocks(self, *blocks: Block) -> Self:
        """With a row's structure recorded. A curve gets an axis if its columns' names give one."""
        known = self.blocks[0] if len(blocks) == len(self.blocks) == 1 else None
        if known and blocks[0].structure == "table" and known.size == blocks[0].size:
            # New rows must come in the same shape too, or on the same axis.
            return replace(self, blocks=(replace(known, structure="table"),))
        parts = dict(self.parts)
        for block in blocks if parts else ():
            start = block.start - int(self.features_by_part()[block.name][0])
            parts[block.name] = parts[block.name].with_blocks(
                replace(block, start=start, others=())
            )
        return replace(self, blocks=tuple(map(self._with_axis, blocks)), parts=parts)

    def _with_axis(self, block: Block) -> Block:
        is_flat_curve = block.structure == "curve" and len(block.shape) == 1
        if block.axis is not None or not is_flat_curve or not self.encoding.has_header:
            return block
        names = self.encoding.names[block.columns]
        axis, unit = axis_of([name.removeprefix(f"{block.name}: ") for name in names])
        return replace(block, axis=axis, unit=unit)

    @property
    def main_block(self) -> Block:
        """The columns that a fitted model's `structure_` and `sample_shape_` describe."""
        return self.sampling.block if self.sampling and self.sampling.n_extra else self.blocks[0]

    @property
    def structure(self) -> str:
        """A row of several measured blocks has no one structure, and counts as a table."""
        if sum(block.is_optional and block.name != COVARIATES for block in self.blocks) > 1:
            return "table"
        return "image" if self.network else self.main_block.structure

    @property
    def network(self) -> Network | None:
        return self.sampling.network if isinstance(self.sampling, Pictures) else None

    def with_network_at(self, location: object) -> Self:
        """For a model whose pretrained network has moved, or is yet to be downloaded."""
        if not isinstance(self.sampling, Pictures) or self.network is None:
            raise ValueError("The model was fitted without an embedding, so it cannot use one.")
        network = self.network.found_at(location)
        return replace(self, sampling=replace(self.sampling, network=network))

    def features(self, X: Any, verbose: bool = False) -> Any:
        """The prepared features of a caller's new rows, which are in `standard_form`."""
        if (samples := as_samples(X)) is not None:
            return self.of_samples(samples, verbose)
        if self.holds_only_samples and not isinstance(X, pd.DataFrame):
            assert self.sampling is not None
            if X.ndim == 2 and X.shape[1] != self.n_columns and not self.encoding.listed_names:
                warnings.warn(
                    f"X has {X.shape[1]:,} columns, but fit saw {self.n_columns:,}. "
                    "Each row is taken as one recording of that length.",
                    stacklevel=2,
                )
            return self.of_samples(self.sampling.split(validation.as_numbers(X)), verbose)
        return self.prepared(self.encoded(X), verbose)

    @property
    def holds_only_samples(self) -> bool:
        """Whether the columns are those of a sampling and no others, so that any size will do."""
        return self.sampling is not None and self.sampling.block.size == self.encoding.n_features

    def of_samples(self, samples: Sequence[Any] | Samples, verbose: bool = False) -> Any:
        """The prepared features of recordings or images of any size."""
        sampling = self.sampling or self._sampling_of_its_shape()
        if sampling is None or sampling.block.size != self.encoding.n_features:
            shape = self.blocks[0].shape if len(self.blocks) == 1 else (self.n_columns,)
            raise ValueError(
                "These samples are recordings or images of their own sizes, but the model takes "
                f"only rows of the shape {shape}, as it was fitted on."
            )
        return self.normalized(sampling(samples, verbose))

    def _sampling_of_its_shape(self) -> Sampling | None:
        """An array of images has none, since nothing says what value stood for white in it."""
        if self.options.picture:
            return Pictures(self.options.picture)
        curves = [b for b in self.blocks if b.structure == "curve"]
        return Recordings.like(curves[0]) if curves else None

    def prepared(self, features: Any, verbose: bool = False) -> Any:
        """From the encoding's features to those that the completion takes."""
        if self.sampling is not None:
            features, block = validation.as_numbers(features), self.sampling.block
            rows = self.sampling(self.sampling.split(features[:, block.columns]), verbose)
            before, after = features[:, : block.start], features[:, block.columns.stop :]
            features = np.hstack([before, rows[:, : block.size], after, rows[:, block.size :]])
        return self.normalized(features)

    def normalized(self, features: Any) -> Any:
        if not self.normalizing:  # listing a wide table's names would slow every prediction
            return features
        return normalized(features, self.normalizing, self.feature_names)

    def encoded(self, X: Any) -> Any:
        """The encoding's features of a frame or an array."""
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

    def complete(self, features: Any, first_row: int) -> Floats:
        """One block of `features`, checked and ready for the method."""
        for block in self.blocks:
            if block.structure == "curve" and isinstance(features, np.ndarray):
                warn_of_short_curves(features, block, first_row)
        rows = self.completion(features, first_row)
        validation.check_finite(rows, lambda: self.feature_names, first_row)
        return rows

    def by_column(
        self, values: Floats, combine: np.ufunc = np.add, rows: Floats | None = None
    ) -> Floats:
        """From a line for each feature to a line for each of the caller's columns.

        If each column of `values` belongs to one sample, `rows` holds those samples' features.
        """
        if self.counts_features:
            return values
        own, sampling = slice(self.encoding.n_features), self.sampling
        totals = np.zeros((self.n_columns, *values.shape[1:]))
        combine.at(totals, self.encoding.source_places, values[own])
        if sampling is not None and sampling.n_extra and combine is np.add:
            extra = slice(own.stop, self.n_features)
            credits = sampling.credited(values[extra], None if rows is None else rows[:, extra])
            totals[self.encoding.source_places[sampling.block.columns]] += credits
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
