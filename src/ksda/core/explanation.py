"""Why a row got its class: how much of its log odds each column brought.

A typical training row is turned into the row one part at a time, and each part is credited with
the change that it makes. That depends on the order of the parts, so one order and its reverse are
averaged. The credits always add up to the whole change. If no more than two parts ever act
together, they are the Shapley values.

A recording's members are slow. So its windows are changed several at a time, and only the
stretches that made the most change are then halved.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core.calibration import CalibratedClassifier
from ksda.core.novelty import Novelty
from ksda.core.projection import Projection, Term
from ksda.core.representations.base import Block, tents

# Each part costs two predictions, so their number is limited.
_SINGLE_COLUMNS, _GROUPS_OF_THE_REST = 96, 32
_CURVE_WINDOWS, _IMAGE_WINDOWS_A_SIDE = 48, 8
# On gestures, these find the leading reason better than twice as many even stretches do.
_STRETCHES, _HALVINGS = 8, 4
_BASELINE_DEGREE = 3
_STATES_KEPT = 32  # for each block: enough to return to a view's ends after its stretches
_OUTLYING = 10  # times as far from the median as is usual


@dataclass(frozen=True, eq=False)
class Parts:
    """`start` is the typical row. `windows` is parts × columns, and sums to 1 over the parts.

    A curve's baseline is changed all at once, as one further part, since changing a piece of it
    would make a false peak. `baselines` is an orthonormal basis of polynomials, columns × terms.

    Each of `stretches` is for a view of a recording. It holds the numbers of the parts at which
    its stretches start, and last the number after its own parts.
    """

    start: Floats
    windows: "sparse.csr_array"
    baselines: Floats | None
    stretches: list[Indices]

    @classmethod
    def of(
        cls,
        blocks: Sequence[Block],
        recorded: Mapping[Block, int],
        projection: Projection,
        novelty: Novelty,
    ) -> Self:
        """Each curve or image among the blocks is cut into windows. Other columns stand alone.

        `recorded` holds the blocks that are views of a recording, with its number of channels.
        """
        start = novelty.scaling.centre.copy()
        windows, baselines, is_alone = [], [], np.ones(len(start), bool)
        for block in (block for block in blocks if block.structure != "table"):
            is_alone[block.columns] = False
            ends = (block.start, len(start) - block.columns.stop)
            cut = _windows(block, recorded.get(block))
            windows.append(sparse.csr_array(np.pad(cut, ((0, 0), ends))))
            if block.structure == "curve":
                own = block.seen if len(blocks) > 1 else slice(None)
                start[own] = _mean_curve(novelty)[own]
                powers = np.vander(np.linspace(-1, 1, block.shape[-1]), _BASELINE_DEGREE + 1)
                channels = np.eye(block.size // block.shape[-1])
                baselines.append(np.pad(np.kron(channels, np.linalg.qr(powers)[0]), (ends, (0, 0))))
        windows.append(_by_importance(projection, np.flatnonzero(is_alone), len(start)))
        parts = sparse.csr_array(sparse.vstack(windows))
        firsts = parts.indices[parts.indptr[:-1]]
        if len(windows) > 1:  # in the order of the columns
            parts = parts[np.argsort(firsts, kind="stable")]
        stretches = []
        for block, n_channels in recorded.items():
            first, stop = np.sum(firsts < block.start), np.sum(firsts < block.columns.stop)
            count = n_channels * -(-_STRETCHES // n_channels)  # none may join two channels
            stretches.append(np.unique(first + np.arange(count + 1) * (stop - first) // count))
        return cls(start, parts, np.hstack(baselines) if baselines else None, stretches)


def _windows(block: Block, n_channels: int | None) -> Floats:
    """A sound's window holds all of a channel's bands, since its reasons have no pitch."""
    shape, size = block.shape, block.size
    if block.structure == "image" and n_channels is None:
        down, across = (tents(side, _IMAGE_WINDOWS_A_SIDE) for side in shape[:2])
        return np.kron(np.kron(down, across), np.ones((1, size // (shape[0] * shape[1]))))
    n_lines = size // shape[-1]
    n_channels = n_channels or n_lines
    channels = np.eye(n_channels).repeat(n_lines // n_channels, axis=1)
    return np.kron(channels, tents(shape[-1], max(_CURVE_WINDOWS // n_channels, 4)))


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

    def log_odds(projected: Floats) -> Floats:
        logits = rule.logits(projected)
        return np.asarray(logits[is_chosen] - logsumexp(np.where(is_chosen, -np.inf, logits), 1))

    start, detail = parts.start, X - parts.start
    if parts.baselines is not None:
        baseline = detail @ parts.baselines @ parts.baselines.T
        start, detail = start + baseline, detail - baseline

    def rows_with(is_changed: Mask) -> Floats:
        """Rows that are X in the parts that are marked for each, and the start in the others."""
        moved = is_changed @ parts.windows
        # Subtracting from X leaves a finished column exactly as it is in X. A rounding error
        # there could put it on the other side of a tree's threshold.
        return np.where(moved > 0, X - (1 - moved) * detail, start)

    project = _by_block(projection, parts.windows, rows_with)
    numbers = np.arange(parts.windows.shape[0])

    def progress(counts: Indices) -> Floats:
        """The credit of each row's first so many parts, in both orders, less half of the whole."""
        is_first = numbers < counts[:, None]
        return (log_odds(project(is_first)) - log_odds(project(~is_first))) / 2

    by_part = _credits_of_parts(progress, parts, len(X))
    # Within a part, the columns that differ from the start share the credit.
    differs = (detail != 0) + 1e-100
    credits = np.asarray(by_part / (differs @ parts.windows.T) @ parts.windows * differs)
    if parts.baselines is not None:
        typical = projection(parts.start[None]).repeat(len(X), axis=0)
        change = log_odds(project(np.zeros(by_part.shape, bool))) - log_odds(typical)
        is_reading = parts.baselines.any(axis=1)
        credits += np.outer(change, is_reading / is_reading.sum())
    return credits


def _credits_of_parts(progress: Callable[[Indices], Floats], parts: Parts, n_rows: int) -> Floats:
    """Rows × parts. Those of a stretch that was not halved share its credit evenly."""
    counts, rows = np.arange(parts.windows.shape[0] + 1), np.arange(n_rows)
    is_measured = np.ones(len(counts), bool)
    for edges in parts.stretches:
        is_measured[edges[0] : edges[-1]] = False
        is_measured[edges] = True
    found = np.full((n_rows, len(counts)), np.nan)
    for count in counts[is_measured]:
        found[:, count] = progress(np.full(n_rows, count))
    for shared in parts.stretches:
        edges = np.tile(shared, (n_rows, 1))
        for _ in range(_HALVINGS):
            changes = np.abs(np.diff(np.take_along_axis(found, edges, axis=1)))
            chosen = np.where(np.diff(edges) > 1, changes, -1).argmax(axis=1)
            middles = (edges[rows, chosen] + edges[rows, chosen + 1]) // 2
            found[rows, middles] = progress(middles)
            edges = np.sort(np.column_stack([edges, middles]))
    known = zip(found, ~np.isnan(found), strict=True)
    return np.diff([np.interp(counts, counts[is_known], row[is_known]) for row, is_known in known])


def _by_block(
    projection: Projection, windows: "sparse.csr_array", rows_with: Callable[[Mask], Floats]
) -> Callable[[Mask], Floats]:
    """`projection(rows_with(marks))`, but a block's members skip changes to other blocks."""
    by_block: dict[bytes, list[Term]] = {}
    for term in projection.terms:
        source = term.representation.source
        columns = source.unwrapped()[1] if source else None
        sees = (windows if columns is None else windows[:, columns]).sum(axis=1) > 0
        by_block.setdefault(sees.tobytes(), []).append(term)

    @lru_cache(maxsize=_STATES_KEPT * len(by_block))
    def of_block(block: bytes, marks: bytes) -> Floats:
        is_changed = np.frombuffer(marks, bool).reshape(-1, windows.shape[0])
        return Projection(by_block[block])(rows_with(is_changed))

    def project(is_changed: Mask) -> Floats:
        own = (of_block(b, (is_changed & np.frombuffer(b, bool)).tobytes()) for b in by_block)
        return sum(own, next(own))

    return project
