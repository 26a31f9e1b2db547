"""Searching for a member's σ and α by its held-out squared error on the class indicators."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.settings import Settings
from ksda.data.folds import merge_folds
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import FEW_ROWS, KernelCache
from ksda.representations.scalings import Scaling
from ksda.solvers.base import Member
from ksda.solvers.exact import precision_of, solve_ridge
from ksda.tuning import policy
from ksda.tuning.stacking import squared_error, stack


class HeldOutScorer:
    """Remembers every candidate's held-out loss, so that none is fitted twice."""

    def __init__(self, cache: KernelCache) -> None:
        self.cache = cache
        self.losses: dict[Member, float] = {}
        self.scores: dict[Member, Floats] = {}  # of those that could be solved

    def __call__(self, members: Iterable[Member]) -> list[float]:
        members, cache = list(members), self.cache
        new = [member for member in dict.fromkeys(members) if member not in self.losses]
        if not new:
            return [self.losses[member] for member in members]
        jobs = [each for member in new for each in member.held_out_members]
        cache.prepare([(job.representation, job.kernel) for job in jobs])
        scores = iter(cache.workers.map(self._held_out, jobs, parallel=cache.worth_threads))
        for member in new:
            by_fold = [next(scores) for _ in member.held_out_members]
            solved = [each for each in by_fold if each is not None]
            self.losses[member] = np.inf
            if len(solved) == len(by_fold):
                merged = merge_folds(solved, cache.data.folds)
                self.losses[member], self.scores[member] = (
                    self._loss(merged),
                    merged.astype(np.float32),
                )
        return [self.losses[member] for member in members]

    def best(self, members: Iterable[Member]) -> Member:
        """The member with the least loss. The earliest wins a tie."""
        members = list(members)
        losses = np.array(self(members))
        return members[int(np.argmax(losses <= losses.min() * (1 + policy.TIE)))]

    def stack(
        self, members: list[Member], most: int, *, is_costly: bool = False
    ) -> dict[Member, float]:
        data, scores = self.cache.data, {m: self.scores[m] for m in members if m in self.scores}
        if not scores:
            return {members[0]: 1.0}
        return stack(scores, data.class_indicators, data.holdout.weights, most, is_costly=is_costly)

    def _held_out(self, member: Member) -> Floats | None:
        cache, targets = self.cache, self.cache.data.class_indicators
        try:
            return solve_ridge(cache, member, targets, precision_of(cache, member)).held_out
        except np.linalg.LinAlgError:
            return None

    def _loss(self, scores: Floats) -> float:
        data = self.cache.data
        return squared_error(scores, data.class_indicators, data.holdout.weights)


class MemberSearch:
    """Finds σ and α, leaving alone whichever the user fixed."""

    def __init__(self, cache: KernelCache, settings: Settings) -> None:
        self.cache, self.settings, self.scorer = cache, settings, HeldOutScorer(cache)

    def start(self, scaling: Scaling, kernel: Kernel, blind: tuple[Scaling, ...] = ()) -> Member:
        seen = blind[0] if blind else scaling  # whose distances will be needed anyway
        if kernel.is_radial:
            kernel = kernel.with_sigma(self.settings.sigma or self._natural_sigma(seen, kernel))
        return Member(
            scaling, kernel, self.settings.alpha or self._starting_alpha(seen, kernel), blind
        )

    def moved(self, member: Member, scaling: Scaling) -> Member:
        """The same candidate on another representation, as wide relative to the distances there."""
        kernel, old = member.kernel, member.representation
        if kernel.is_radial and self.settings.sigma is None:
            ratio = self._natural_sigma(scaling, kernel) / self._natural_sigma(old, kernel)
            kernel = kernel.with_sigma(kernel.sigma * ratio)
        return Member(scaling, kernel, member.alpha)

    def tune(self, member: Member, *, is_near: bool = False) -> Member:
        member = self.tune_ridge(member, is_near=is_near)
        if self.settings.sigma is not None or not member.kernel.is_radial:
            return member
        # A rough kernel's width does much the same as its ridge, so one search is enough.
        if self.settings.alpha is None and member.kernel.family != "rbf":
            return member
        resized = self._tune_width(member)
        member = member if resized is member else self.tune_ridge(resized, is_near=True)
        if not self.cache.data.is_sample:
            return member
        narrower = self._widened(member, policy.NARROWER)
        here, there = self.scorer([member, narrower])
        return narrower if there < here * (1 + policy.NARROWER_LOSS) else member

    def with_best_ridge(self, member: Member) -> Member:
        alpha = self.settings.alpha or self._starting_alpha(member.representation, member.kernel)
        return self.tune_ridge(replace(member, alpha=alpha))

    def tune_ridge(self, start: Member, *, is_near: bool = False) -> Member:
        """Walk downhill from `start.alpha` by equal factors, then try a parabola's vertex."""
        if self.settings.alpha is not None:
            return start
        scorer, step = self.scorer, policy.ALPHA_STEPS[is_near]
        scale = self._kernel_scale(start.representation, start.kernel)
        least, most = policy.ALPHA_RANGE

        def at(power: float) -> Member:
            return replace(start, alpha=start.alpha * step**power)

        # Candidates are scored in pairs, which two cores fit in little more than the time of one.
        scorer([at(0), at(-1)] if start not in scorer.losses else [at(-1), at(1)])
        below, here = scorer([at(-1), at(0)])
        direction = -1 if below < here * (1 - policy.TIE) else 1
        best = min(direction, 0)
        while least <= at(best + direction).alpha / scale <= most:
            if at(best + direction) not in scorer.losses and len(self.cache.data) <= FEW_ROWS:
                scorer([at(best + direction), at(best + 2 * direction)])
            here, further = scorer([at(best), at(best + direction)])
            if math.isfinite(here) and not further < here * (1 - policy.ALPHA_GAIN):
                break
            best += direction

        around = [at(power) for power in (best, best - 1, best + 1) if at(power) in scorer.losses]
        if len(around) == 3:
            middle, below, above = scorer(around)
            curvature = below - 2 * middle + above
            if middle <= min(below, above) and policy.TIE * middle < curvature < math.inf:
                # Rounded, so that rounding error in the losses does not reach α.
                around.append(at(best + round(2 * (below - above) / curvature) / 4))
        return scorer.best(around)

    def _tune_width(self, start: Member) -> Member:
        member = self.scorer.best([start, self._widened(start, 2), self._widened(start, 0.5)])
        if member is start:
            return start
        factor = 2 if member.kernel.sigma > start.kernel.sigma else 0.5
        for _ in range(policy.WIDTH_STEPS - 1):
            here, further = self.scorer([member, self._widened(member, factor)])
            if further > here * (1 - policy.WIDTH_GAIN):
                break
            member = self._widened(member, factor)
        return member

    def _widened(self, member: Member, factor: float) -> Member:
        """A step along the valley of good settings: a wider kernel needs a smaller ridge."""
        alpha = self.settings.alpha or max(member.alpha / factor**2, policy.ALPHA_RANGE[0])
        kernel = member.kernel.with_sigma(member.kernel.sigma * factor)
        return replace(member, kernel=kernel, alpha=alpha)

    def _natural_sigma(self, scaling: Scaling, kernel: Kernel) -> float:
        return kernel.sigma_at(self.cache.typical_distance(scaling, kernel))

    def _starting_alpha(self, scaling: Scaling, kernel: Kernel) -> float:
        return policy.STARTING_ALPHA * self._kernel_scale(scaling, kernel)

    def _kernel_scale(self, scaling: Scaling, kernel: Kernel) -> float:
        """1 for a radial kernel; otherwise a typical squared distance from the mean row."""
        if kernel.is_radial:
            return 1.0
        gram = self.cache.pairwise(scaling, kernel)
        spreads = np.abs(np.diag(gram) - 2 * gram.mean(axis=1) + gram.mean())
        return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
