"""Representations that are learned from the labels: scales for the features, and a forest's leaves.

Features that were learned from a row's label make that row look predictable even when a solver
holds it out, and then pure noise seems to separate. So such a representation is *cross-fitted*:
it is learned once without each fold, and a row is only ever judged on the one that never saw it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, Shape, column_blocks
from ksda._utils.compiled import compiled
from ksda.core.kernel import Exponential, Laplacian
from ksda.core.representations.base import Occlusion, Representation, swapped, varying_columns
from ksda.core.representations.scalings import Scaling


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """`whole` serves new rows, and `by_fold[f]` the training rows of fold f.

    A `Scaling` has the same three attributes, so callers need not know which they hold.
    """

    whole: Scaling
    by_fold: tuple[Scaling, ...]

    sees_labels: ClassVar[bool] = True


@dataclass(frozen=True, eq=False)
class SideBySide(Representation):
    """The features of several representations, such as those that were fitted for each fold."""

    parts: list[Representation]

    def __call__(self, X: Floats) -> Floats:
        return np.hstack([part(X) for part in self.parts])

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        return self.parts[0].occlusions(X, others)


# --- Two measures of how much each feature matters, from which its scale can be learned ---


def f_statistics(points: Floats, rows: Indices, targets: Floats, floor: float) -> Floats:
    """Each feature's scatter between the classes over that within them, on the given rows.

    `floor` is added to each variance within the classes. It keeps a feature that barely varies
    from winning by chance.
    """
    ratios, targets = [], targets[rows]
    for columns in column_blocks(points):  # so that very wide rows are never copied whole
        block = points[rows, columns]
        block -= block.mean(axis=0)
        between = 1 / np.maximum(targets.sum(axis=0), 1) @ (targets.T @ block) ** 2
        within = np.maximum((block**2).sum(axis=0) - between, 0)
        ratios.append(between / (within + floor * len(rows)))
    return np.concatenate(ratios)


def likelihood_gradient(
    kernel: Exponential | Laplacian, points: Floats, targets: Floats, ridges: Floats
) -> Floats:
    """How the log marginal likelihood of a Gaussian process changes with the kernel's settings.

    Gives its derivative in the logarithm of each feature's scale, and last in that of the ridges.
    The n × (c + 1) `targets` Y are centred class indicators, so they have c free columns. With G
    the inverse of the Gram matrix plus the ridges, and the targets' variance at its best value, the
    log likelihood is, up to a constant,

        c/2 · log det G  −  nc/2 · log tr(Y'GY)

    Its derivative in the Gram matrix is (nc · GYY'G / tr(Y'GY) − cG) / 2.
    """
    (n_rows, n_classes), distances = targets.shape, kernel.lower_pairwise(points)
    kernel.lower_values(distances, gram := np.empty_like(distances))
    inverse = gram.copy()
    lapack.invert_ridged(inverse, ridges)
    solved = lapack.multiply_symmetric(inverse, targets.T)
    solved *= (n_rows / (np.vdot(solved, targets.T) + 1e-30)) ** 0.5
    slopes = solved.T @ solved
    slopes -= inverse
    by_ridge = slopes.diagonal() @ ridges / 2
    # Only the lower triangle of `gram` is filled. So each pair counts once, which is the half.
    slopes *= gram
    by_scale = -kernel.rate * kernel.distance_shares(points, distances, slopes)
    return np.asarray((n_classes - 1) * np.append(by_scale, by_ridge))


# --- The leaves of a forest: rows are alike if many trees put them in the same leaf ---
#
# Unlike a distance, this can follow a sharp threshold and ignore useless columns. The trees are
# extremely randomised (Geurts, Ernst and Wehenkel, 2006), and each grows on a bootstrap sample.


_MOST_OCCLUDED = 100


@dataclass(frozen=True, eq=False)
class ForestLeaves(Representation):
    """A feature for each tree: the number of the row's leaf. Use it with the Hamming kernel.

    A row passes from a node to its `lower` child, or to the node after that if its value in the
    node's column exceeds the threshold. A leaf's column is −1.
    """

    roots: Indices
    columns: Indices
    thresholds: Floats
    lower: Indices

    def __post_init__(self) -> None:
        # The compiled walk checks nothing, and these arrays may come from a damaged file.
        size, inner = len(self.columns), np.flatnonzero(self.columns >= 0)
        if not (
            len(self.thresholds) == len(self.lower) == size
            and np.all(self.columns >= -1)
            and np.all((self.roots >= 0) & (self.roots < size))
            and np.all((self.lower[inner] > inner) & (self.lower[inner] < size - 1))
        ):
            raise ValueError("its trees are broken")

    @classmethod
    def fit(
        cls, X: Floats, labels: Indices, shape: Shape, seed: int, n_trees: int, most_tries: int
    ) -> Self:
        used = np.flatnonzero(varying_columns(X))
        values = np.ascontiguousarray(X[:, used].T)
        tries = min(int(4 * len(used) ** 0.5), most_tries)
        size = 2 * len(labels) * n_trees
        roots, lower = np.empty(n_trees, np.intp), np.zeros(size, np.intp)
        places, cuts = np.full(size, -1), np.zeros(size)
        # Unsigned numbers are the faster indices, since they cannot count from the end.
        rows, spans = np.empty(len(labels), np.uint32), np.empty((size, 2), np.intp)
        totals, below = np.zeros((2, labels.max() + 1), np.intp)
        trees, scratch = (roots, places, cuts, lower), (rows, spans, totals, below)
        n_nodes = _grow(values, labels.astype(np.uint32), tries, seed, *trees, *scratch)
        # A leaf's place is −1, which picks the −1 at the end. If no column varies, as can happen
        # among the rows outside one fold, every tree is a single leaf.
        columns = np.append(used, -1)[places[:n_nodes]]
        return cls(roots, columns, cuts[:n_nodes].copy(), lower[:n_nodes].copy())

    def __call__(self, X: Floats) -> Floats:
        if self.columns.max() >= X.shape[1]:
            raise ValueError("The trees need more columns than X has.")
        rows = np.array(X, dtype=np.float64, order="C")
        nodes = np.repeat(self.roots[:, None], len(X), axis=1)
        _descend(rows, self.columns, self.thresholds, self.lower, nodes)
        return np.array(nodes.T, dtype=np.float64, order="C")

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        used, counts = np.unique(self.columns[self.columns >= 0], return_counts=True)
        for column in used[np.argsort(-counts, kind="stable")[:_MOST_OCCLUDED]]:
            yield swapped(X, others, column)


@compiled
def _grow(
    values: Floats,
    labels: NDArray[np.uint32],
    tries: int,
    seed: int,
    roots: Indices,
    columns: Indices,
    thresholds: Floats,
    lower: Indices,
    rows: NDArray[np.uint32],
    spans: Indices,
    totals: Indices,
    below: Indices,
) -> int:
    """Split each mixed node by the purest (by Gini) of `tries` random cuts. Counts the nodes.

    A cut lies at a random point between two of the node's rows. If it were drawn from the column's
    whole range, one outlier would attract most of the cuts.

    It fills in the trees, whose nodes all start as leaves. The last four arrays are working space.
    `spans` holds each node's part of `rows`. By class, `totals` counts a node's rows, and `below`
    those under a cut. `below` must start at zero, and is cleared after each cut.

    Numba is slow to compile an allocation or an assignment to a slice, so this has neither.
    """
    np.random.seed(seed)  # noqa: NPY002  # Numba's own generator, one for each thread
    random, (n_columns, n_rows) = np.random.random, values.shape
    node = n_nodes = 0
    for tree in range(len(roots)):
        for place in range(n_rows):
            rows[place] = int(random() * n_rows)
        roots[tree], spans[node, 0], spans[node, 1], n_nodes = node, 0, n_rows, n_nodes + 1
        while node < n_nodes:
            start, stop = spans[node, 0], spans[node, 1]
            own, count, best, n_tried = rows[start:stop], stop - start, -1.0, 0
            for label in range(len(totals)):
                totals[label] = 0
            for row in own:
                totals[labels[row]] += 1
            # Draws that find one value only do not count as tries, up to a limit.
            for _ in range(0 if totals[labels[own[0]]] == count else 4 * tries):
                column = int(random() * n_columns)
                line = values[column]
                first = second = line[own[int(random() * count)]]
                for _ in range(min(count, 6)):
                    second = line[own[int(random() * count)]]
                    if first != second:
                        break
                if first == second:
                    continue
                cut = first + (second - first) * (0.05 + 0.9 * random())
                for row in own:
                    below[labels[row]] += line[row] <= cut
                n_below = low = high = 0
                for label in range(len(totals)):
                    under, over = below[label], totals[label] - below[label]
                    n_below, low, high = n_below + under, low + under * under, high + over * over
                    below[label] = 0
                if 0 < n_below < count and low / n_below + high / (count - n_below) > best:
                    best = low / n_below + high / (count - n_below)
                    columns[node], thresholds[node] = column, cut
                n_tried += 1
                if n_tried >= min(tries, 2 * count):
                    break
            if columns[node] >= 0:
                middle = start
                for place in range(start, stop):
                    if values[columns[node], rows[place]] <= thresholds[node]:
                        rows[place], rows[middle] = rows[middle], rows[place]
                        middle += 1
                spans[n_nodes, 0], spans[n_nodes, 1] = start, middle
                spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = middle, stop
                lower[node], n_nodes = n_nodes, n_nodes + 2
            node += 1
    return node


@compiled
def _descend(
    X: Floats, columns: Indices, thresholds: Floats, lower: Indices, nodes: Indices
) -> None:
    """Move `nodes`, which is trees × rows, down to the leaves.

    The rows take each step together, so that the processor need not wait for one row's comparison.
    """
    for tree in range(len(nodes)):
        line, n_moved = nodes[tree], 1
        while n_moved:
            n_moved = 0
            for row in range(len(X)):
                node = line[row]
                is_inner = columns[node] >= 0
                child = lower[node] + (X[row, columns[node]] > thresholds[node])
                line[row] += is_inner * (child - node)
                n_moved += is_inner
