"""Searching for a member's σ and α."""

import math
from collections.abc import Callable
from dataclasses import replace

from ksda.auto import policy
from ksda.auto.cache import DistanceCache
from ksda.auto.scoring import ExactScorer, Scorer
from ksda.auto.settings import Settings
from ksda.core.criteria.bandwidth import search_bandwidth, starting_sigma
from ksda.core.criteria.block_sums import BlockSummer
from ksda.core.criteria.homoscedasticity import homoscedasticity
from ksda.core.kernels.base import Kernel
from ksda.core.members import Member
from ksda.core.representations.cross_fitted import CrossFitted
from ksda.core.representations.scalings import Scaling
from ksda.core.subclasses.ordering import Ordering


def line_search(scorer: Scorer, at: Callable[[float], Member], steps: range) -> Member:
    """The best of the candidates `at(step)`, found by going downhill from step 0.

    It takes whole `steps` for as long as they gain, and then tries the lowest point of a parabola
    through the best and its two neighbours. It never goes beyond `steps`.
    """

    def allowed(*wanted: int) -> list[Member]:
        return [at(step) for step in wanted if step == 0 or step in steps]

    if scorer.at_once > 1:
        scorer(allowed(-1, 1) if at(0) in scorer.losses else allowed(0, -1))
    direction = 1 if scorer.best(allowed(0, -1)) == at(0) else -1
    best = min(direction, 0)
    while best + direction in steps:
        if at(best + direction) not in scorer.losses:
            scorer(allowed(*(best + direction * (1 + ahead) for ahead in range(scorer.at_once))))
        here, further = scorer([at(best), at(best + direction)])
        if math.isfinite(here) and not further < here * (1 - policy.STEP_GAIN):
            break
        best += direction
    around = [member for member in allowed(best, best - 1, best + 1) if member in scorer.losses]
    if len(around) == 3:
        middle, below, above = scorer(around)
        curvature = below - 2 * middle + above
        if middle <= min(below, above) and policy.TIE * middle < curvature < math.inf:
            # In quarter steps, so that rounding error in the losses does not reach the model.
            around.append(at(best + round(2 * (below - above) / curvature) / 4))
    return scorer.best(around)


def best_ridge(scorer: Scorer, start: Member, factor: float, least: float, most: float) -> Member:
    """Search α from `least` to `most`, in steps of `factor`."""
    lowest, highest = (math.log(bound / start.alpha, factor) for bound in (least, most))
    steps = range(math.ceil(lowest), math.floor(highest) + 1)
    return line_search(scorer, lambda step: replace(start, alpha=start.alpha * factor**step), steps)


def best_width(scorer: Scorer, start: Member, power: int, least_alpha: float) -> Member:
    """Search σ in doublings, and divide α by that factor to the `power` as it goes.

    Good settings lie along a valley, in which a wider kernel needs a smaller ridge.
    """

    def at(step: float) -> Member:
        alpha = max(start.alpha / 2 ** (step * power), min(least_alpha, start.alpha))
        return replace(start, kernel=start.kernel.widened(2**step), alpha=alpha)

    return line_search(scorer, at, policy.WIDTH_STEPS)


class MemberSearch:
    """Finds σ and α on the rows of a cache, leaving alone whichever the user fixed."""

    def __init__(self, cache: DistanceCache, settings: Settings) -> None:
        self.cache, self.settings, self.scorer = cache, settings, ExactScorer(cache)

    def start(self, representation: Scaling | CrossFitted, kernel: Kernel) -> Member:
        scaling = representation.by_fold[0]  # its distances will be needed anyway
        sigma = self.settings.sigma or self.cache.natural_sigma(scaling, kernel)
        alpha = self.settings.alpha or policy.STARTING_ALPHA * self._size(scaling, kernel)
        return Member(representation, kernel.with_sigma(sigma), alpha)

    def moved(self, member: Member, representation: Scaling | CrossFitted) -> Member:
        """The same candidate on another representation, as wide relative to the distances there."""
        kernel, sigma_of = member.kernel, self.cache.natural_sigma
        if self.settings.sigma is None:
            ratio = sigma_of(representation.whole, kernel) / sigma_of(member.scaling, kernel)
            kernel = kernel.widened(ratio)
        return replace(member, representation=representation, kernel=kernel)

    def tune(self, member: Member, *, is_near: bool = False) -> Member:
        member = self.tune_ridge(member, is_near=is_near)
        if self.settings.sigma is not None or member.kernel.width is None:
            return member
        # A rough kernel's width does much the same as its ridge, so one search is enough.
        if self.settings.alpha is None and member.kernel.power == 1:
            return member
        power = 0 if self.settings.alpha else member.kernel.power
        resized = best_width(self.scorer, member, power, policy.ALPHA_RANGE[0])
        return member if resized == member else self.tune_ridge(resized, is_near=True)

    def homoscedastic(self, member: Member) -> Member:
        """With the σ that the paper's criterion gives to whole classes.

        The ridge moves with it, as in `best_width`.
        """
        kernel, pairwise = member.kernel, self.cache.pairwise(member.scaling, member.kernel)
        ordering = Ordering.whole_classes(self.cache.rows.class_sizes)
        summer = BlockSummer(pairwise, ordering, [ordering.cut(1)], self.cache.workers)
        start = kernel.with_sigma(starting_sigma(pairwise, kernel))
        found = search_bandwidth(summer, homoscedasticity, start, policy.CRITERION_TOLERANCE)
        ratio = (found.kernel.width or 1.0) / (kernel.width or 1.0)
        alpha = max(member.alpha * ratio**-kernel.power, policy.ALPHA_RANGE[0])
        return replace(member, kernel=found.kernel, alpha=self.settings.alpha or alpha)

    def with_best_ridge(self, member: Member) -> Member:
        """For a member whose ridge is not yet even a guess."""
        start = self.start(member.representation, member.kernel)
        return self.tune_ridge(replace(member, alpha=start.alpha))

    def tune_ridge(self, start: Member, *, is_near: bool = False) -> Member:
        if self.settings.alpha is not None:
            return start
        size = self._size(start.representation.by_fold[0], start.kernel)
        least, most = (size * bound for bound in policy.ALPHA_RANGE)
        return best_ridge(self.scorer, start, policy.ALPHA_STEPS[is_near], least, most)

    def _size(self, scaling: Scaling, kernel: Kernel) -> float:
        return kernel.size(self.cache.pairwise(scaling, kernel))
