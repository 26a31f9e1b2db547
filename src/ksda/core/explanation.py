"""Why a row got its class: how much of its log odds each column brought.

A typical training row is turned into the row one part at a time, and each part is credited with
the change that it makes. That depends on the order of the parts, so one order and its reverse are
averaged. The credits always add up to the whole change. If no more than two parts ever act
together, they are the Shapley values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from ksda._utils.arrays import Floats, Indices
from ksda.core.calibration import CalibratedClassifier
from ksda.core.novelty import Novelty
from ksda.core.projection import Projection
from ksda.core.representations.base import Block, tents

# Each part costs two predictions, so their number is limited.
_SINGLE_COLUMNS, _GROUPS_OF_THE_REST = 96, 32
_CURVE_WINDOWS, _IMAGE_WINDOWS_A_SIDE = 48, 8
_BASELINE_DEGREE = 3
_OUTLYING = 10  # times as far from the median as is usual


@dataclass(frozen=True, eq=False)
class Parts:
    """`start` is the typical row. `windows` is parts × columns, and sums to 1 over the parts.

    A curve's baseline is changed all at once, as one further part, since changing a piece of it
    would make a false peak. `baselines` is an orthonormal basis of polynomials, columns × terms.
    """

    start: Floats
    windows: "sparse.csr_array"
    baselines: Floats | None = None

    @classmethod
    def of(cls, blocks: Sequence[Block], projection: Projection, novelty: Novelty) -> Self:
        """Each curve or image among the blocks is cut into windows. Other columns stand alone."""
        start = novelty.scaling.centre.copy()
        windows, baselines, is_alone = [], [], np.ones(len(start), bool)
        for block in (block for block in blocks if block.structure != "table"):
            is_alone[block.columns] = False
            ends = (block.start, len(start) - block.columns.stop)
            windows.append(sparse.csr_array(np.pad(_windows(block), ((0, 0), ends))))
            if block.structure == "curve":
                own = block.seen if len(blocks) > 1 else slice(None)
                start[own] = _mean_curve(novelty)[own]
                powers = np.vander(np.linspace(-1, 1, block.shape[-1]), _BASELINE_DEGREE + 1)
                channels = np.eye(block.size // block.shape[-1])
                baselines.append(np.pad(np.kron(channels, np.linalg.qr(powers)[0]), (ends, (0, 0))))
        windows.append(_by_importance(projection, np.flatnonzero(is_alone), len(start)))
        parts = sparse.csr_array(sparse.vstack(windows))
        if len(windows) > 1:  # in the order of the columns
            parts = parts[np.argsort(parts.indices[parts.indptr[:-1]], kind="stable")]
        return cls(start, parts, np.hstack(baselines) if baselines else None)


def _windows(block: Block) -> Floats:
    shape, size = block.shape, block.size
    if block.structure == "image":
        down, across = (tents(side, _IMAGE_WINDOWS_A_SIDE) for side in shape[:2])
        return np.kron(np.kron(down, across), np.ones((1, size // (shape[0] * shape[1]))))
    channels = np.eye(size // shape[-1])
    return np.kron(channels, tents(shape[-1], max(_CURVE_WINDOWS // len(channels), 4)))


def _mean_curve(novelty: Novelty) -> Floats:
    """The mean of the training curves, without the outliers.

    A median would take each reading from another curve, and its jumps would look like peaks.
    """
    scaling, points = novelty.scaling, novelty.references[:: len(novelty.references) // 1000 + 1]
    sizes = np.abs(points).max(axis=1)
    rows = points[sizes <= _OUTLYING * np.median(sizes)] / scaling.scale
    if scaling.knee is not None:
        rows = scaling.knee * np.sinh(rows / scaling.knee)
    return np.asarray(scaling.centre + rows.mean(axis=0))


def _by_importance(projection: Projection, columns: Indices, width: int) -> "sparse.csr_array":
    """The leading ones of these columns one by one and, if they are many, the rest in groups."""
    count = len(columns)
    parts: Indices = np.arange(count)
    if count > _SINGLE_COLUMNS + _GROUPS_OF_THE_REST:
        sensitivities = projection.find_sensitivities()[columns].sum(axis=1)
        ranks = np.argsort(np.argsort(-sensitivities, kind="stable"))
        groups = (ranks - _SINGLE_COLUMNS) * _GROUPS_OF_THE_REST // (count - _SINGLE_COLUMNS)
        parts = np.where(ranks < _SINGLE_COLUMNS, ranks, _SINGLE_COLUMNS + groups)
    return sparse.csr_array((np.ones(count), (parts, columns)), (parts.max(initial=-1) + 1, width))


def explain(projection: Projection, rule: CalibratedClassifier, parts: Parts, X: Floats) -> Floats:
    """Rows × columns: what each column added to the log odds of the row's predicted class."""
    logits = rule.logits(projection(X))
    is_chosen = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]

    def log_odds(rows: Floats) -> Floats:
        logits = rule.logits(projection(rows))
        return np.asarray(logits[is_chosen] - logsumexp(np.where(is_chosen, -np.inf, logits), 1))

    start = np.tile(parts.start, (len(X), 1))
    detail, credits = X - start, np.zeros(X.shape)
    if parts.baselines is not None:
        baseline = detail @ parts.baselines @ parts.baselines.T
        is_reading = parts.baselines.any(axis=1)
        change = log_odds(start + baseline) - log_odds(start)
        credits += np.outer(change, is_reading / is_reading.sum())
        start, detail = start + baseline, detail - baseline

    order = range(parts.windows.shape[0])
    for path in (order, order[::-1]):
        moved, before = np.zeros(X.shape[1]), log_odds(start)
        for part in path:
            window = parts.windows[[part]].toarray()[0]
            moved += window
            # Subtracting from X leaves a finished column exactly as it is in X. A rounding error
            # there could put it on the other side of a tree's threshold.
            after = log_odds(np.where(moved > 0, X - (1 - moved) * detail, start))
            columns = np.flatnonzero(window)
            # Within a part, the columns that differ from the start share the credit.
            shares = window[columns] * ((detail[:, columns] != 0) + 1e-300)
            credits[:, columns] += (after - before)[:, None] / 2 * (shares / shares.sum(1)[:, None])
            before = after
    return credits
