"""The way in: from a caller's X to the complete, dense rows that the numerical code takes.

An estimator keeps up to two parts for that. `_encoder` reads a table's text into features, and
`_front` completes the features, or gives wide sparse rows their coordinates.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, validate_data

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask, is_sparse
from ksda.data.blocks import Block, LocalRows, Rows
from ksda.estimators.inputs import as_table, has_text, standard_form
from ksda.representations.base import Table
from ksda.representations.columns import ColumnEncoder
from ksda.representations.filling import Filling
from ksda.representations.readings import readings_among
from ksda.representations.scalings import Scaling
from ksda.representations.sparse import WIDEST_AS_DENSE, SparseCoordinates

_LARGE_FRAME = 2**20


class TakesAnyInput(BaseEstimator):
    _encoder: ColumnEncoder
    _front: Filling | SparseCoordinates

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = not self._takes_a_gram_matrix
        return tags

    def _training_rows(self, X: Any, y: Any, groups: Any = None) -> Rows:
        """Also learns the way in, and records the number and the names of the columns."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if is_dask(X):
            from ksda.data.distributed import DaskRows

            rows = DaskRows(X, y if is_dask(y) else validation.label_column("y", y), groups)
            self._check_lazy_columns(X, rows.shape[1], reset=True)
            return rows
        features, y = self._training_features(X), validation.label_column("y", y)
        check_consistent_length(features, y)
        if groups is not None:
            groups = validation.label_column("groups", groups)
            if len(groups) != len(y):
                raise ValueError(f"groups has {len(groups)} entries, but X has {len(y)} rows.")
        table = X if isinstance(X, Table) else None
        complete = self._learn_front(features, y, groups)
        if table and not is_sparse(complete) and is_dask(complete := table.place(complete)):
            from ksda.data.distributed import DaskRows

            return DaskRows(complete, y, groups)
        return LocalRows(Block(complete, y, groups, 0))

    def _training_features(self, X: Any) -> Any:
        X = standard_form(X)
        if has_text(X):
            validate_data(self, X, reset=True, skip_check_array=True)
            X = as_table(X)
        if not isinstance(X, Table):
            return self._validated(X, reset=True)
        self._encoder, self.n_features_in_ = X.encoder, len(X.encoder.names)
        self.__dict__.pop("feature_names_in_", None)
        if X.encoder.has_header:
            self.feature_names_in_ = np.array(X.encoder.columns, dtype=object)
        return X.features

    def _learn_front(self, features: Any, y: Any, groups: Any) -> Any:
        """The training rows, as the numerical code takes them."""
        if self._takes_a_gram_matrix:
            return features
        given = self.get_params(deep=False)
        if is_sparse(features) and features.shape[1] > WIDEST_AS_DENSE:
            fixing = ("feature_scaling", "criterion", "sigma")  # these refer to the caller's units
            self._front, complete = SparseCoordinates.fit(
                features,
                may_weigh=all(validation.is_word(given.get(n, "auto"), "auto") for n in fixing),
                keeps_distances="kernel" in given,
            )
            return complete
        coded = self._encoder.coded_features if hasattr(self, "_encoder") else {}
        self._front, complete = Filling.fit(features, y, groups, coded, self._find_readings())
        return complete

    def _find_readings(self, size: int | None = None) -> range:
        """The features that could form a curve or an image, whose size may be known."""
        encoder = ColumnEncoder.for_model(self)
        if size == encoder.n_numeric or not encoder.has_header:
            return range(encoder.n_numeric)
        return readings_among(encoder.names[: encoder.n_numeric])

    def _new_features(self, X: Any) -> Any:
        """X with its shape and names checked. Its values are checked block by block, when read."""
        if self._is_plain_block(X):
            return X
        if isinstance(X, Table):
            return X.features
        encoder = getattr(self, "_encoder", None)
        reads_text = encoder is not None and encoder.categories and hasattr(self, "_front")
        if is_dask(X):
            if reads_text:
                raise ValueError("The model reads text columns, so X must be in memory.")
            self._check_lazy_columns(X, X.shape[-1], reset=False)
            return X
        X = standard_form(X)
        if reads_text and not isinstance(X, pd.DataFrame):
            return self._unnamed_rows(X)
        if encoder is not None and isinstance(X, pd.DataFrame) and len(X):
            return encoder(X)
        if has_text(X) and len(X):
            validate_data(self, X, reset=False, skip_check_array=True)
            return ColumnEncoder.for_model(self)(X)
        return self._validated(X, reset=False)

    def _unnamed_rows(self, X: Any) -> Any:
        """An array that holds a table's columns in their order, or else its features."""
        rows = X.toarray() if is_sparse(X) else np.asarray(X, dtype=object)
        if rows.ndim != 2 or not len(rows):
            raise ValueError(f"X must have rows and columns; got shape {rows.shape}. Reshape it.")
        if rows.shape[1] == len(self._encoder.sources) != self.n_features_in_:
            return validation.as_numbers(rows)
        return self._encoder(pd.DataFrame(rows))

    def _complete(self, rows: Any, first_row: int) -> Floats:
        """One block of `_new_features`, ready for the numerical code."""
        front = getattr(self, "_front", None)
        if isinstance(front, SparseCoordinates):
            rows = sparse.csr_array(rows if is_sparse(rows) else validation.as_numbers(rows))
            validation.check_sparse(rows, first_row)
            return front(rows)
        if front is None and hasattr(self, "_encoder") and self._encoder.fills is not None:
            front = Filling(self._encoder.fills)  # format 1 kept the medians there
        rows = validation.as_numbers(rows)
        if front and np.isnan(rows[:, 0]).any() and (is_empty := np.isnan(rows).all(axis=1)).any():
            warnings.warn(
                f"Row {first_row + is_empty.argmax()} of X, counting from 0, has only gaps. It is "
                "answered as a typical training row would be.",
                stacklevel=2,
            )
        return validation.numeric_block(front(rows) if front else rows, self._names, first_row)

    def _by_column(self, values: Floats, combine: np.ufunc = np.add) -> Floats:
        """From a line for each complete feature to a line for each of the caller's columns."""
        front = getattr(self, "_front", None)
        if isinstance(front, SparseCoordinates):
            raise ValueError(
                f"This needs the columns themselves, but a sparse X of over {WIDEST_AS_DENSE:,} "
                "columns is fitted by its inner products. Fit a dense or a narrower X."
            )
        if front is None:
            return values
        places: Indices = front.sources
        if hasattr(self, "_encoder"):
            places = self._encoder.source_places[places]
        totals = np.zeros((self.n_features_in_, *values.shape[1:]))
        combine.at(totals, places, values)
        return totals

    def _column_scales(self, scaling: Scaling) -> Floats:
        """For a column of several features, the largest of their scales."""
        if isinstance(front := getattr(self, "_front", None), SparseCoordinates):
            return front.weights.copy()
        if not scaling.keeps_columns:
            return np.ones(self.n_features_in_)
        return self._by_column(scaling.scale.copy(), np.maximum)

    @property
    def _has_coordinates(self) -> bool:
        return isinstance(getattr(self, "_front", None), SparseCoordinates)

    @property
    def _takes_a_gram_matrix(self) -> bool:
        return validation.is_word(getattr(self, "kernel", None), "precomputed")

    @property
    def _names(self) -> Any:
        """Of the features, for messages."""
        if hasattr(self, "_encoder") and self._encoder.categories:
            return self._encoder.features
        return getattr(self, "feature_names_in_", None)

    def _is_plain_block(self, X: Any) -> bool:
        """Whether scikit-learn's validation, which takes longer than a row's answer, can pass."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind in "biuf"
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and self._names is None
        )

    def _validated(self, X: Any, *, reset: bool) -> Any:
        options = {"reset": reset, "ensure_all_finite": False}
        if isinstance(X, pd.DataFrame) and X.size > _LARGE_FRAME and not hasattr(X, "sparse"):
            validate_data(self, X.iloc[:1], **options)  # converting it would copy it whole
            return X
        X = validate_data(self, X, accept_sparse=not self._takes_a_gram_matrix, **options)
        return standard_form(X)

    def _check_lazy_columns(self, X: Any, n_features: int, *, reset: bool) -> None:
        """Let scikit-learn check a Dask collection's width and names on a row of zeros."""
        stand_in: Any = np.zeros((1, n_features))
        if hasattr(X, "columns"):
            stand_in = pd.DataFrame(stand_in, columns=X.columns)
        validate_data(self, stand_in, reset=reset)
