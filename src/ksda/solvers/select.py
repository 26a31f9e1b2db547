"""Choosing a solver from the data's size and the memory budget."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ksda.solvers import exact
from ksda.solvers.base import Job, Solver, Solvers
from ksda.solvers.local import solver as local
from ksda.solvers.nystrom import solver as nystrom

# With solver="auto" they are asked in this order.
SOLVERS: dict[str, Callable[[Job], Iterator[Solver]]] = {
    "local": local.ways,
    "exact": exact.ways,
    "nystrom": nystrom.ways,
}


def select_solver(job: Job, solvers: Solvers) -> tuple[Job, Solver]:
    """Spend the budget on landmarks, then subclasses, then threads, so threads change no result."""

    def with_subclasses(most: int) -> Job:
        return replace(job, n_threads=1, settings=replace(job.settings, most_subclasses=most))

    def largest(jobs: Iterable[Job]) -> Job:
        return next(job for job in jobs if solver.bytes(job) <= job.settings.max_memory)

    least, names = with_subclasses(1), [job.settings.solver] if job.settings.solver else solvers
    solver = least.first_that_fits(way for name in names for way in solvers[name](least))
    serial = largest(map(with_subclasses, range(job.settings.most_subclasses, 0, -1)))
    return largest(replace(serial, n_threads=n) for n in range(job.n_threads, 0, -1)), solver
