"""Turning what the caller passes into rows that can be read in blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_consistent_length, validate_data

from ksda import validation
from ksda.arrays import Floats, row_blocks, take_rows
from ksda.compute.workers import Workers
from ksda.rows.blocks import Block, LocalBlocks, LocalRows, Rows

_BLOCK_ROWS = 512
_BLOCK_VALUES = 2**20


def is_dask(collection: object) -> bool:
    return hasattr(collection, "__dask_graph__") and not hasattr(collection, "variable")  # xarray


def require_labels(estimator: Any, y: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def training_rows(estimator: Any, X: Any, y: Any, groups: Any) -> Rows:
    """Also records the number and the names of the features on the estimator."""
    require_labels(estimator, y)
    if is_dask(X):
        from ksda.rows.distributed import DaskRows

        y = y if is_dask(y) else validation.label_column("y", y)
        rows = DaskRows(X, y, groups)
        _check_columns(estimator, X, rows.shape[1], reset=True)
        return rows
    X = checked_matrix(estimator, X, reset=True)
    y = validation.label_column("y", y)
    check_consistent_length(X, y)
    if groups is not None:
        groups = validation.label_column("groups", groups)
        if len(groups) != len(y):
            raise ValueError(f"groups has {len(groups)} entries, but X has {len(y)} rows.")
    return LocalRows(Block(X, y, groups, 0))


def checked_matrix(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X with its shape and names checked. Its values are checked block by block, when read."""
    if not is_dask(X):
        # A model from `ksda fit` reads a frame as it read its table: by name, with text and gaps.
        if hasattr(estimator, "_encoder") and hasattr(X, "iloc") and X.ndim == 2:
            X = estimator._encoder(X)
        if hasattr(X, "iloc") and X.ndim == 2:
            validation.check_frame(X)
            if X.size > _BLOCK_VALUES:  # converting a frame of mixed types would copy it whole
                validate_data(estimator, X.iloc[:1], reset=reset, ensure_all_finite=False)
                return X
        return validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    from ksda.rows.distributed import as_matrix

    matrix = as_matrix(X)
    _check_columns(estimator, X, matrix.shape[1], reset=reset)
    return matrix


def _check_columns(estimator: Any, X: Any, n_features: int, *, reset: bool) -> None:
    """Let scikit-learn check a Dask collection's width and names on a row of zeros."""
    if hasattr(X, "columns"):
        import pandas as pd

        stand_in: Any = pd.DataFrame(np.zeros((1, n_features)), columns=X.columns)
    else:
        stand_in = np.zeros((1, n_features))
    validate_data(estimator, stand_in, reset=reset)


def answer_in_blocks(
    question: Callable[[Floats], Any], X: Any, feature_names: Any, workers: Workers
) -> Any:
    """One answer a row: a NumPy array, or a lazy Dask array if X is one."""
    block_rows = min(_BLOCK_ROWS, _BLOCK_VALUES // X.shape[1])

    def answer(block: NDArray[Any], start: int) -> Any:
        return question(validation.numeric_block(block, feature_names, start))

    def answer_chunk(chunk: NDArray[Any], start: int) -> Any:
        blocks = row_blocks(len(chunk), block_rows)
        return np.concatenate([answer(chunk[rows], start + rows.start) for rows in blocks])

    if is_dask(X):
        from ksda.rows.distributed import map_rows

        return map_rows(X, answer_chunk, like=question(np.zeros((1, X.shape[1]))))
    blocks = row_blocks(len(X), block_rows)
    if len(blocks) == 1:
        return answer(X, 0)
    answers = LocalBlocks(
        blocks, lambda rows: answer(take_rows(X, rows), rows.start), len(X), workers
    )
    return answers.stack(answer(take_rows(X, slice(1)), 0), "Predicting")
