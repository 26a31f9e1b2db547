"""The routes that the `solver` parameter names, and the choice among them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ksda.auto.job import Job
from ksda.auto.routes.base import Route, Routes, first_that_fits
from ksda.auto.routes.exact import exact_routes
from ksda.auto.routes.local import local_routes
from ksda.auto.routes.nystrom import nystrom_routes

# With solver="auto" they are asked in this order.
SOLVERS: dict[str, Callable[[Job], Iterable[Route]]] = {
    "local": local_routes,
    "exact": exact_routes,
    "nystrom": nystrom_routes,
}


def choose_route(job: Job, solvers: Routes) -> tuple[Job, Route]:
    """Spend the budget on landmarks, then on subclasses, and last on threads.

    In that order, the number of threads can change no result.
    """

    def largest(jobs: Iterable[Job]) -> Job:
        return next(job for job in jobs if route.bytes(job) <= job.settings.max_memory)

    least = _least(job)
    names = [job.settings.solver] if job.settings.solver else solvers
    route = first_that_fits((route for name in names for route in solvers[name](least)), least)
    serial = largest(replace(least, most_subclasses=n) for n in range(job.most_subclasses, 0, -1))
    return largest(replace(serial, n_threads=n) for n in range(job.n_threads, 0, -1)), route


def must_fetch_rows(job: Job, route: Route) -> bool:
    """Whether the rows are on a cluster, and the route's model is going to keep them all.

    A caller who names the Nyström solver has asked to leave them there.
    """
    keeps_rows = route.name in ("local", "exact") and job.settings.solver != "nystrom"
    return job.source.is_remote and keeps_rows


def suits_exact_solver(job: Job) -> bool:
    least = _least(job)
    return any(route.bytes(least) <= job.settings.max_memory for route in exact_routes(least))


def _least(job: Job) -> Job:
    return replace(job, n_threads=1, most_subclasses=1)
