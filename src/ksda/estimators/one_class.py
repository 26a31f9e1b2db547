"""Authentication: a model of one class, which accepts what is like it and rejects all else."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from ksda._utils import validation
from ksda._utils.arrays import Floats, Mask, blocks_of, is_sparse
from ksda.auto.fit import likeliest, structures_of
from ksda.auto.novelty import novelty_of_one_class
from ksda.core.rows import Rows
from ksda.core.spans import MOST_ROWS, USUAL_LEVEL
from ksda.data.dataset import Dataset
from ksda.data.notes import listed
from ksda.data.prepared import Prepared
from ksda.data.schema import Schema
from ksda.data.steps import dense
from ksda.data.steps.pictures import NO_PIXELS
from ksda.estimators import parameters
from ksda.estimators.base import KernelEstimator, is_lazy

# On three to five samples the limit lay two to five times too far out, and let most gross strangers
# pass. From six on it was within about twice the right one, and from twenty it is sound.
FEWEST_UNITS, ENOUGH_UNITS = 6, 20
_ROWS_READ = 5 * MOST_ROWS  # a sample of so many is enough for the spans, the scales and the limit


@dataclass(eq=False, repr=False)
class OneClassKDA(OutlierMixin, KernelEstimator):
    """Accept samples that are like the genuine ones that it was fitted on, and reject all others.

    It takes whatever `KSDA` takes, and has nothing to tune. A sample's *distance* is how far it
    lies from the best mixture of the genuine samples, in a kernel's feature space. The limit on
    that is set on held-out samples, and a few outliers among them do not move it.

    Parameters
    ----------
    level : float, default 0.95
        The share of new genuine samples to accept. Changing it needs no refit.
    structure, sample_shape, embedding, normalize
        As for `KSDA`.

    Attributes
    ----------
    offset_ : float
        The least `score_samples` that is accepted. It is −1 at the default level.
    genuine_ : str
        The class's name, if `fit` was given a `Dataset` with labels, and otherwise "genuine".
    structure_, sample_shape_
        What a row was taken to be.

    Examples
    --------
    >>> from ksda import OneClassKDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> OneClassKDA().fit(X[1:50]).predict(X[[0, 60, 120]]).tolist()
    [1, -1, -1]
    """

    level: float = USUAL_LEVEL

    def fit(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """Learn how genuine samples vary, and how far a new one may lie from them.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            Genuine samples only, in any form that `KSDA.fit` takes, or as a `Dataset`. It needs
            six distinct ones or six groups, and about twenty for a sound limit.
        y : ignored
            As in scikit-learn's other outlier detectors.
        groups : array of shape (n_rows,), optional
            The subject or the lot of each row. The limit then holds for new subjects or lots.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from ksda import OneClassKDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> round(OneClassKDA().fit(X[:50]).offset_, 3)
        -1.0
        """
        with self._fitting():
            parameters.check_level(self.level)
            self.genuine_ = _name_of_class(X)
            if isinstance(X, Dataset):
                X = replace(X, y=None, weights=None)
            complete, data = self._all_rows(X, None, groups)
            rows, schema = _genuine_rows(complete, data), self._schema
            blocks = tuple(map(schema.completion.widened, schema.candidate_blocks()))
            has_columns = schema.completion.keeps_columns
            if not has_columns:
                blocks = tuple(replace(block, structure="table") for block in blocks)
            blocks = likeliest(blocks, structures_of(rows.X, blocks))
            self._span_novelty = novelty_of_one_class(rows, blocks, may_scale=has_columns)
            self._rows = rows.X
            self._store_structure(blocks)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """Accept or reject each row.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows,)
            1 for a row that is accepted as genuine, and −1 for any other.

        Examples
        --------
        >>> from ksda import OneClassKDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> OneClassKDA().fit(X[1:50]).predict(X[[0, 60]]).tolist()
        [1, -1]
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def decision_function(self, X: ArrayLike) -> Any:
        """Measure how far within the limit each row lies.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows,)
            `score_samples` less `offset_`. It is negative for a row that is rejected.

        Examples
        --------
        >>> from ksda import OneClassKDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> (OneClassKDA().fit(X[1:50]).decision_function(X[[0, 60]]) > 0).tolist()
        [True, False]
        """
        return self.score_samples(X) - self.offset_

    def score_samples(self, X: ArrayLike) -> Any:
        """Give minus each row's distance from the genuine samples, so that higher is more genuine.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows,)
            Of new genuine rows, 95% score over −1. A row that holds no value, or that lacks one of
            the model's blocks, cannot be shown to be genuine, and scores minus infinity.

        Examples
        --------
        >>> from ksda import OneClassKDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> int(OneClassKDA().fit(X[1:50]).score_samples(X[[60, 0, 120]]).argmax())
        1
        """
        return -self._of_whole_rows(self._distances, X, np.inf)

    def explain(self, X: ArrayLike) -> Any:
        """Find the columns in which each row differs from the genuine samples.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_columns)
            A row's distance, shared among its columns by the squares of what the best mixture of
            genuine samples leaves over. So the values add up to minus its `score_samples`.

        Examples
        --------
        >>> from ksda import OneClassKDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> int(OneClassKDA().fit(X[:50]).explain([[5.0, 3.4, 1.5, 2.0]]).argmax())
        3
        """
        self._check_fitted()
        schema = self._schema
        if schema.network is not None:
            raise ValueError(NO_PIXELS)

        def by_column(rows: Floats) -> Floats:
            credits = self._span_novelty.spans.differences(rows).T * self._distances(rows)
            return schema.by_column(schema.completion.credited(credits, np.add), rows=rows).T

        return self._of_whole_rows(by_column, X, np.nan)

    @property
    def offset_(self) -> float:
        self._check_fitted()
        return -self._span_novelty.threshold(parameters.check_level(self.level))

    def _distances(self, rows: Floats) -> Floats:
        return self._span_novelty.score(rows, np.empty((len(rows), 0)))

    def _of_whole_rows(self, question: Callable[[Floats], Floats], X: Any, blank: float) -> Any:
        """Rows that lack a block get the `blank`. Filled with medians, they would seem genuine."""
        self._check_fitted()
        if is_lazy(X):
            return self._answer(question, X)
        schema, features = self._schema, self._features(X)
        if is_sparse(features) or (is_whole := _is_whole(schema, features)).all():
            return self._answer(question, Prepared.of(schema, features))
        # They are answered as rows of zeros, so that a message about another gives its true place.
        features = np.where(is_whole[:, None], validation.as_numbers(features), 0.0)
        answers = self._answer(question, Prepared.of(schema, features))
        answers[~is_whole] = blank
        return answers


def _is_whole(schema: Schema, features: Any) -> Mask:
    blocks = (dense(features, rows) for rows in blocks_of(features))
    return np.concatenate([schema.blocks_present(rows).all(axis=1) for rows in blocks])


def _name_of_class(X: Any) -> str:
    if not isinstance(X, Dataset) or X.y is None:
        return "genuine"
    if len(X.classes) > 1:
        raise ValueError(
            f"OneClassKDA is fitted on genuine samples alone, but the data has the classes "
            f"{listed(X.classes.astype(str).tolist())}. Pass only the rows of one."
        )
    return str(X.classes[0])


def _genuine_rows(complete: Floats, data: Prepared) -> Rows:
    """In an order of their own, so that the order in which they came can change no answer."""
    units, kind, _ = data.units
    if (count := len(np.unique(units))) < FEWEST_UNITS:
        what = "groups" if kind == "groups" else "distinct samples"
        raise ValueError(
            f"OneClassKDA needs at least {FEWEST_UNITS} {what}, and about {ENOUGH_UNITS} to set "
            f"its limit well. It got {count}, with n_samples={data.n_rows}, and a limit from so "
            "few would accept almost anything."
        )
    random = np.random.default_rng(0)
    options: Any = {"units_are_copies": kind in ("copies", "near copies"), "canonical": True}
    return Rows.arrange(complete, data.labels, units, random, **options).sample(_ROWS_READ, random)
