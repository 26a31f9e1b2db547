"""Checks on what callers pass in.

Each error says what is wrong, where, and what to do.
"""

import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from ksda._utils.arrays import Floats, Indices, Mask
from ksda._utils.guards import InputError

_LARGEST_VALUE = 1e100


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word


def one_of(name: str, value: object, choices: Collection[str], otherwise: str = "") -> str:
    if isinstance(value, str) and value in choices:
        return value
    listed = ", ".join(map(repr, choices)) + (f", or {otherwise}" if otherwise else "")
    raise InputError(f"{name} must be one of {listed}; got {value!r}.", **{name: choices})


def positive_number(name: str, value: object, otherwise: str = "") -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and 1e-150 < float(value) < 1e150:
        return float(value)
    message = f"{name} must be {otherwise}a positive, finite number; got {value!r}."
    raise InputError(message, **{name: ()})


def positive_integer(name: str, value: Any, otherwise: str = "") -> int:
    if is_integer(value) and value > 0:
        return int(value)
    raise InputError(f"{name} must be {otherwise}a positive integer; got {value!r}.", **{name: ()})


def subclass_counts(value: Any, n_classes: int, otherwise: str = "") -> Indices:
    counts = np.asarray(value, dtype=object)
    if counts.ndim > 1 or not all(is_integer(count) and count > 0 for count in counts.ravel()):
        raise InputError(
            f"n_subclasses must be {otherwise}a positive integer, or one for each class; "
            f"got {value!r}.",
            n_subclasses=[],
        )
    if counts.ndim == 1 and len(counts) != n_classes:
        raise InputError(
            f"n_subclasses has {len(counts)} entries, but y has {n_classes} classes.",
            n_subclasses=[],
        )
    return np.array([min(count, 2**31) for count in np.broadcast_to(counts, n_classes)], np.intp)


def check_finite(
    X: Floats, names: Callable[[], list[str] | None] = lambda: None, first_row: int = 0
) -> None:
    """`names` gives the columns' names. It is called only if there is a fault to report."""
    if X.dtype.kind != "f" or -_LARGEST_VALUE < float(X.min()) <= float(X.max()) < _LARGEST_VALUE:
        return
    usable = np.abs(X.astype(np.float64)) < _LARGEST_VALUE
    row, column = np.unravel_index(np.argmin(usable), X.shape)
    where = repr(known[column]) if (known := names()) else int(column)
    raise _unusable(X[row, column], first_row + int(row), where)


def check_sparse(X: Any, first_row: int) -> None:
    """`check_finite` for a matrix in CSR form."""
    if not (usable := np.abs(X.data.astype(np.float64)) < _LARGEST_VALUE).all():
        entry = int(np.argmin(usable))
        row = int(np.searchsorted(X.indptr, entry, side="right")) - 1
        raise _unusable(X.data[entry], first_row + row, X.indices[entry])


def _unusable(value: float, row: int, column: object) -> ValueError:
    place = f"at row {row}, column {column} (counting from 0)"
    if np.isnan(value):
        return ValueError(
            f"X contains NaN {place}. Only the estimators fill gaps, and not if they were fitted "
            "on a Gram matrix, a wide sparse matrix or rows left on Dask, or by an older ksda. "
            "Fill them first, for example with sklearn.impute.SimpleImputer."
        )
    what = "infinity" if np.isinf(value) else f"the huge value {value}"
    return ValueError(f"X contains {what} {place}. Correct it, or make it a gap with NaN.")


def as_numbers(X: Any) -> Floats:
    """A block of rows as a NumPy array of numbers, of whatever width it already has."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X
    if hasattr(X, "toarray"):
        return np.asarray(X.toarray())
    if hasattr(X, "iloc"):
        check_frame(X)
    return np.asarray(check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X"))


def check_frame(frame: Any) -> None:
    """Name the first column of a pandas frame that does not hold numbers."""
    for place, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "biufc":
            continue
        if dtype.kind not in "mM":  # dates and durations would turn into numbers without complaint
            with suppress(TypeError, ValueError):
                frame.iloc[:1000, place].astype(np.float64)
                continue
        raise ValueError(
            f"Column {name!r} of X holds {dtype} values that are not numbers. Drop it, or encode "
            "it, for example with sklearn.preprocessing.OneHotEncoder."
        )


def label_column(name: str, values: ArrayLike, first_row: int = 0) -> NDArray[Any]:
    """The values as a vector with a label for each row. A missing label is an error."""
    column = np.asarray(values)
    if column.dtype.kind == "U" and isinstance(values, list | tuple):
        as_given = np.asarray(values, dtype=object)
        if not all(isinstance(value, str) for value in as_given.ravel()):
            column = as_given  # NumPy would have turned NaN into the label "nan"
    missing = np.zeros(0, dtype=bool)
    if column.dtype.kind == "O":
        missing = np.array([not _equals_itself(value) for value in column.ravel()])
    elif column.dtype.kind == "f":
        missing = np.isnan(column.ravel())
    if missing.any():
        raise ValueError(
            f"{name} has a missing value (None or NaN) at row {first_row + missing.argmax()}, "
            "counting from 0. Remove that row or label it."
        )
    if column.dtype.kind == "O" and all(isinstance(v, Real | np.bool_) for v in column.ravel()):
        column = np.array(column.tolist())
    if name == "y":
        return np.asarray(column_or_1d(column, warn=True))
    if column.ndim != 1:
        raise ValueError(f"{name} must hold one label a row; got shape {column.shape}.")
    return column


def _equals_itself(value: object) -> bool:
    try:
        return value is not None and bool(value == value)
    except TypeError:  # pandas.NA has no truth value
        return False


def encode(name: str, column: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The sorted distinct labels, and each row's place among them."""
    try:
        return np.unique(column, return_inverse=True)
    except TypeError:
        kinds = sorted({type(value).__name__ for value in column})
        raise ValueError(
            f"{name} mixes labels of types {' and '.join(kinds)}. Convert them to one type."
        ) from None


def check_label_type(classes: NDArray[Any]) -> None:
    if classes.dtype.kind in "fcO":
        kind = "continuous" if classes.dtype.kind == "c" else _target_type(classes)
        if kind not in ("binary", "multiclass"):
            raise ValueError(
                f"Unknown label type: {kind}. y must hold class labels, such as integers or "
                "strings. To classify a measurement, cut it into ranges first."
            )


def check_classes(classes: NDArray[Any]) -> None:
    check_label_type(classes)
    if len(classes) < 2:
        raise ValueError(
            f"y holds only one class, {classes.tolist()[0]!r}. At least two are needed."
        )


def warn_if_mostly_distinct(n_classes: int, n_rows: int) -> None:
    if n_classes > max(20, n_rows / 2):
        warnings.warn(
            f"y has {n_classes} classes in {n_rows} rows. Is it a measurement rather than a label?",
            stacklevel=4,
        )


def _target_type(classes: NDArray[Any]) -> str:
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        return "infinity"
    # Repeated, because scikit-learn warns when most labels are distinct.
    return str(type_of_target(np.tile(classes, 3), input_name="y"))


def labelled_rows(X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any], Indices]:
    """Return X as floats, the classes, and each row's class number."""
    rows = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
    check_finite(rows)
    check_consistent_length(rows, y)
    classes, labels = encode("y", label_column("y", y))
    check_classes(classes)
    return rows, classes, labels


def lone_classes(units: Indices, labels: Indices) -> Mask:
    """Marks the classes that lie within a single unit, such as a group."""
    n_classes = labels.max() + 1
    return np.asarray(np.bincount(np.unique(units * n_classes + labels) % n_classes) == 1)


def check_groups(codes: Indices, labels: Indices) -> None:
    """Refuse or warn of groups that hold a whole class. `codes` is each row's group number."""
    alone = lone_classes(codes, labels)
    if alone.all():
        raise ValueError(
            f"Each class lies within a single group (of {len(np.unique(codes))}), so holding "
            "a group out leaves nothing to learn its class from. Give finer groups, or none."
        )
    if (alone & (np.bincount(labels) > 1)).any():
        warnings.warn(
            f"{alone.sum()} of the classes lie within a single group. Their rows are held out one "
            "at a time, so their probabilities may be too confident for new groups.",
            stacklevel=2,
        )


def check_gram(X: Floats) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"With kernel='precomputed', X must be a square Gram matrix; got shape {X.shape}."
        )
    if np.abs(X - X.T).max() > 1e-5 * np.abs(X).max():
        raise ValueError("With kernel='precomputed', X must be symmetric, as a Gram matrix is.")
    if np.abs(np.diag(X)).max() <= 1e-6 * X.max():
        raise ValueError(
            "X has zeros on its diagonal, so it looks like distances. kernel='precomputed' needs "
            "similarities, such as exp(-distances / distances.mean())."
        )
