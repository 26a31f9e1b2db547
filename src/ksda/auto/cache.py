"""Some rows' features and distances, each computed once if there is room to keep it."""

from collections.abc import Collection

from ksda._utils.arrays import Floats, Indices
from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.distances import typical_distance
from ksda.core.kernels.operations import pairwise_square
from ksda.core.members import Member
from ksda.core.representations.base import Representation
from ksda.core.representations.scalings import Represented, Scaling
from ksda.core.rows import Rows
from ksda.core.subclasses.ordering import Ordering


class DistanceCache:
    def __init__(self, rows: Rows, workers: Workers) -> None:
        self.rows, self.workers = rows, workers
        self.is_wide = rows.X.size > policy.FEW_VALUES
        # Whether threads should solve several candidates at once, and whether they should at least
        # compute several candidates' distances at once. Many rows leave room for only one.
        is_small = len(rows) <= policy.FEW_ROWS
        self.solves_in_parallel = is_small and len(rows) >= policy.ROWS_WORTH_THREADS
        has_work = is_small and rows.X.size > policy.VALUES_WORTH_THREADS
        self.measures_in_parallel = (self.solves_in_parallel or has_work) and not self.is_wide
        self._represented = Represented(rows.X)
        self._pairwise: dict[tuple[Scaling, str], Floats] = {}
        self._typical: dict[tuple[Scaling, str], float] = {}

    def features(self, source: Representation | None) -> Floats:
        """Before any scaling."""
        if self.is_wide and source is not None:
            return source.in_blocks(self.rows.X, self.workers.stream)
        return self._represented.features(source, self.workers.stream)

    def points(self, scaling: Scaling) -> Floats:
        return scaling(self.rows.X) if self.is_wide else self._represented(scaling)

    def pairwise(self, scaling: Scaling, kernel: Kernel) -> Floats:
        """`Kernel.pairwise` of the rows with themselves. Callers must not write to it."""
        key = (scaling, kernel.name)
        if key not in self._pairwise:
            if len(self.rows) > policy.FEW_ROWS:
                self._pairwise.clear()
            points = self.points(scaling)
            centres = kernel.centres(points, self.rows.positions)
            self._pairwise[key] = pairwise_square(kernel, points, centres, self.workers)
        return self._pairwise[key]

    def prepare(self, members: list[Member]) -> None:
        """Compute their distances side by side, so that no two threads later compute the same."""
        by_key = {(m.scaling, m.kernel.name): (m.scaling, m.kernel) for m in members}
        new = [pair for key, pair in by_key.items() if key not in self._pairwise]
        if self.measures_in_parallel or self.solves_in_parallel:
            parallel = self.measures_in_parallel
            self.workers.map(lambda pair: self.pairwise(*pair), new, parallel=parallel)

    def natural_sigma(self, scaling: Scaling, kernel: Kernel) -> float:
        """The σ at which typical rows have a kernel value of 1/e."""
        key = (scaling, kernel.name)
        if key not in self._typical:
            self._typical[key] = typical_distance(self.pairwise(scaling, kernel))
        return kernel.sigma_at(self._typical[key])

    def ordering(self, member: Member, n_subclasses: Indices | None) -> Ordering:
        """Each class in order as the member sees it, unless no class is to be cut."""
        if n_subclasses is not None and n_subclasses.max() == 1:
            return Ordering.whole_classes(self.rows.class_sizes)
        pairwise = self.pairwise(member.scaling, member.kernel)
        return Ordering.of(member.kernel, pairwise, self.rows.labels)

    def forget(self, scalings: Collection[Scaling]) -> None:
        self._pairwise = {
            key: kept for key, kept in self._pairwise.items() if key[0] not in scalings
        }
