"""The solver for a few thousand rows: one kernel ridge on all of them, for each member."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Precision, indicators
from ksda._utils.workers import Workers
from ksda.data.folds import Holdout, merge_folds
from ksda.data.samples import Samples
from ksda.data.training_set import TrainingSet
from ksda.kernels.operations import FEW_ROWS, FEW_VALUES, KernelCache, lower_gram
from ksda.solvers.base import Expansion, Job, Member, Problem, Solution, Solver
from ksda.solvers.ridge import RidgeFit, fit_ridge, least_precision
from ksda.subclasses.axes import subclass_means

# Below this BLAS's threads gain little, and go on spinning afterwards at the pool's expense.
_ROWS_WORTH_THREADS = 1500
_ROWS_WORTH_FLOAT32 = 64


def ways(job: Job, *, always: bool = False) -> Iterator["ExactSolver"]:
    settings, n = job.settings, job.n_rows
    is_small = settings.n_landmarks is None and n <= job.limits.exact_rows
    if always or is_small or settings.solver == "exact":
        yield from map(ExactSolver, [n] if settings.criterion else job.tuning_sizes(n // 4))


@dataclass(frozen=True)
class ExactSolver(Solver):
    tuning_rows: int
    name = "exact"

    def most_members(self, job: Job) -> int:
        is_small = job.n_rows <= FEW_ROWS and job.n_rows * job.n_features <= FEW_VALUES
        return job.limits.members[0 if is_small else 1]

    def bytes(self, job: Job) -> float:
        return exact_bytes(job, job.n_rows, self.tuning_rows)

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        data = TrainingSet.gather(job.rows, job.settings, random)
        return Samples.whole(data, self.tuning_rows, random)

    def solve(self, members: list[Member], problem: Problem) -> list[Solution]:
        cache, segments, count = problem.cache, problem.segments, problem.targets.count
        targets, weights = indicators(segments, count), cache.data.row_weights

        def solution(member: Member) -> Solution:
            fit = fits[member]
            held_out = [fits[blind].held_out for blind in member.held_out_members]
            return Solution(
                expansion_of(fit, cache, member),
                fit.fitted,
                merge_folds(held_out, cache.data.folds),
                subclass_means(fit.fitted, segments, count, weights),
                weights @ targets,
            )

        needed = list(dict.fromkeys(each for m in members for each in (m, *m.held_out_members)))
        parallel = cache.worth_threads and not cache.is_wide
        if parallel:
            cache.prepare([(member.representation, member.kernel) for member in needed])
        job = problem.job  # a model that the user specified is solved to full precision
        may_round = job.settings.is_open and job.n_rows >= job.limits.float32_rows
        fit = partial(fit_member, cache, targets=targets, may_round=may_round)
        solved = cache.workers.map(fit, needed, parallel=parallel, label="Solving")
        fits = dict(zip(needed, solved, strict=True))
        return list(map(solution, members))


def expansion_of(fit: RidgeFit, cache: KernelCache, member: Member) -> Expansion:
    scaling, kernel = member.representation, member.kernel
    centres = cache.centres(scaling, kernel)
    return Expansion(scaling, kernel, centres, fit.coefficients, fit.intercept)


def fit_member(
    cache: KernelCache, member: Member, targets: Floats, *, may_round: bool = False
) -> RidgeFit:
    """`solve_ridge` for a member that must be solved: a failure is the user's to hear of."""
    if may_round:
        with suppress(np.linalg.LinAlgError):
            return solve_ridge(cache, member, targets, precision_of(cache, member))
    try:
        return solve_ridge(cache, member, targets)
    except np.linalg.LinAlgError:
        raise member.not_positive_definite() from None


def precision_of(cache: KernelCache, member: Member) -> Precision:
    """float32 where it is safe, and saves time."""
    if len(cache.data) < _ROWS_WORTH_FLOAT32:
        return np.float64
    return least_precision(member.kernel, member.alpha, cache.data.row_weights)


def solve_ridge(
    cache: KernelCache, member: Member, targets: Floats, dtype: Precision = np.float64
) -> RidgeFit:
    """Raises LinAlgError when K + αI is not positive definite."""
    workers, holdout, weights = cache.workers, cache.data.holdout, cache.data.row_weights
    pairwise = cache.pairwise(member.representation, member.kernel)
    gram = lower_gram(member.kernel, pairwise, dtype, workers, is_pairwise=True)
    with workers.lend_to_blas(len(gram) >= _ROWS_WORTH_THREADS):
        fit = fit_ridge(gram, member.alpha / weights, targets, holdout.batches)
    held_out = with_common_mean(fit.held_out, targets, weights, holdout)
    return RidgeFit(fit.coefficients, fit.intercept, fit.fitted, held_out)


def with_common_mean(refits: Floats, targets: Floats, weights: Floats, holdout: Holdout) -> Floats:
    """Refits with the mean of all targets in place of the mean of the others.

    The others' mean is low wherever a row's own target is high. On pure noise that alone
    would let a classifier read the label back from the score.
    """
    total = weights.sum()
    pulls = weights[:, None] * (targets - weights @ targets / total)
    shift = pulls / (total - weights)[:, None]
    for rows in holdout.batches:
        others = total - weights[rows].sum(axis=1)
        shift[rows] = pulls[rows].sum(axis=1, keepdims=True) / others[:, None, None]
    return np.asarray(refits + shift)


def exact_bytes(job: Job, n_rows: int, tuning_rows: int) -> float:
    """What it takes to tune on `tuning_rows`, and then to solve exactly on `n_rows`."""
    n_rows, tuning_rows = (
        min(max(n, 2 * job.n_classes), job.n_rows) for n in (n_rows, tuning_rows)
    )
    is_default, threads = job.settings.criterion is None, job.n_threads
    learns = is_default or job.settings.feature_scaling == "learned"

    def matrices(rows: int, cached: int) -> float:
        if rows <= FEW_ROWS:
            return rows**2 * (cached + 1.5 * threads)
        return rows**2 * (2.3 + 2 * learns * (rows == tuning_rows))

    squares = matrices(n_rows, 8 if learns else 1)
    if job.settings.criterion == "cv":
        squares += min(n_rows, job.limits.tuning_rows[1]) ** 2 * (1 + 3 * threads)
    if is_default:
        squares = max(squares, matrices(tuning_rows, 15))
    values = n_rows * job.width
    points = max(6 * values, (20 if job.is_table else 28) * learns * min(values, FEW_VALUES))
    segments = job.n_outputs * (1 if job.settings.n_subclasses is not None else 2.2)
    return 8 * (squares + points + n_rows * (24 if is_default else 12) * segments) + 2**21
