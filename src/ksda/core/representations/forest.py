"""The leaves of a forest: rows are alike if many trees put them in the same leaf.

Unlike a distance, this can follow a sharp threshold and ignore useless columns. The trees are
extremely randomised (Geurts, Ernst and Wehenkel, 2006), and each grows on a bootstrap sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Shape
from ksda._utils.compiled import compiled
from ksda.core.representations.base import Occlusion, Representation, swapped, varying_columns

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
        roots, places, cuts, lower = _grow(values, labels, n_trees, tries, seed)
        # A leaf's place is −1, which picks the −1 at the end. If no column varies, as can happen
        # among the rows outside one fold, every tree is a single leaf.
        return cls(roots, np.append(used, -1)[places], cuts.copy(), lower.copy())

    def __call__(self, X: Floats) -> Floats:
        if self.columns.max() >= X.shape[1]:
            raise ValueError("The trees need more columns than X has.")
        rows = np.array(X, dtype=np.float64, order="C")
        return _leaves(rows, self.roots, self.columns, self.thresholds, self.lower)

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        used, counts = np.unique(self.columns[self.columns >= 0], return_counts=True)
        for column in used[np.argsort(-counts, kind="stable")[:_MOST_OCCLUDED]]:
            yield swapped(X, others, column)


@compiled
def _grow(
    values: Floats, labels: Indices, n_trees: int, tries: int, seed: int
) -> tuple[Indices, Indices, Floats, Indices]:
    """Split each mixed node by the purest (by Gini) of `tries` random cuts.

    A cut lies at a random point between two of the node's rows. If it were drawn from the column's
    whole range, one outlier would attract most of the cuts.
    """
    np.random.seed(seed)  # noqa: NPY002  # Numba's own generator, one for each thread
    random = np.random.random
    (n_columns, n_rows), size = values.shape, 2 * len(labels) * n_trees
    # Numba is slow to compile np.zeros, np.full and an array's max, so plain loops do their work.
    roots, spans = np.empty(n_trees, np.intp), np.empty((size, 2), np.intp)
    columns, thresholds, lower = np.empty(size, np.intp), np.empty(size), np.empty(size, np.intp)
    rows, n_classes = np.empty(n_rows, np.intp), 0
    for label in labels:
        n_classes = label + 1 if label >= n_classes else n_classes
    totals, below = np.empty(n_classes), np.empty(n_classes)
    node = n_nodes = 0
    for tree in range(n_trees):
        for place in range(n_rows):
            rows[place] = int(random() * n_rows)
        roots[tree], spans[node, 0], spans[node, 1], n_nodes = node, 0, n_rows, n_nodes + 1
        while node < n_nodes:
            start, stop = spans[node, 0], spans[node, 1]
            columns[node], thresholds[node], lower[node] = -1, 0, 0
            own, count, best, n_tried = rows[start:stop], stop - start, -1.0, 0
            totals[:] = 0
            for row in own:
                totals[labels[row]] += 1
            # Draws that find one value only do not count as tries, up to a limit.
            for _ in range(0 if totals[labels[own[0]]] == count else 4 * tries):
                column = int(random() * n_columns)
                first = second = values[column, own[int(random() * count)]]
                for _ in range(min(count, 6)):
                    if first == second:
                        second = values[column, own[int(random() * count)]]
                if first == second:
                    continue
                cut, n_below = first + (second - first) * (0.05 + 0.9 * random()), 0
                below[:] = 0
                for row in own:
                    is_below = values[column, row] <= cut
                    below[labels[row]] += is_below
                    n_below += is_below
                low = high = 0.0
                for label in range(len(totals)):
                    low += below[label] * below[label]
                    high += (totals[label] - below[label]) * (totals[label] - below[label])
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
    return roots, columns[:node], thresholds[:node], lower[:node]


@compiled
def _leaves(
    X: Floats, roots: Indices, columns: Indices, thresholds: Floats, lower: Indices
) -> Floats:
    leaves = np.empty((len(X), len(roots)))
    for tree, root in enumerate(roots):
        for row in range(len(X)):
            node = root
            while columns[node] >= 0:
                node = lower[node] + (X[row, columns[node]] > thresholds[node])
            leaves[row, tree] = node
    return leaves
