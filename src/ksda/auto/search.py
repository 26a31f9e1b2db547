"""Judging a candidate by its held-out error, and searching for its σ and α.

A search tries many candidates on the same rows. So `DistanceCache` computes each set of features
and distances once, if there is room to keep it, and a `Scorer` fits no candidate twice. `stack`
weighs the candidates that were scored, and `MemberSearch` finds the next to try.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda._utils.workers import in_parallel
from ksda.auto import policy
from ksda.auto.plan import Settings
from ksda.core.distances import typical_distance
from ksda.core.kernel import Kernel, pairwise_square
from ksda.core.members import Member, error_products, logit_weights, simplex_weights, squared_error
from ksda.core.representations.base import Representation
from ksda.core.representations.learned import CrossFitted
from ksda.core.representations.scalings import Represented, Scaling
from ksda.core.rows import Rows, merge_folds
from ksda.core.solvers.ridge import held_out_scores
from ksda.core.subclasses import Ordering


class DistanceCache:
    def __init__(self, rows: Rows) -> None:
        self.rows = rows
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
            return source.in_blocks(self.rows.X)
        return self._represented.features(source)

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
            self._pairwise[key] = pairwise_square(kernel, points, centres)
        return self._pairwise[key]

    def prepare(self, members: list[Member]) -> None:
        """Compute their distances side by side, so that no two threads later compute the same."""
        by_key = {(m.scaling, m.kernel.name): (m.scaling, m.kernel) for m in members}
        new = [pair for key, pair in by_key.items() if key not in self._pairwise]
        if self.measures_in_parallel or self.solves_in_parallel:
            parallel = self.measures_in_parallel
            in_parallel(lambda pair: self.pairwise(*pair), new, worthwhile=parallel)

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


# --- Scoring and stacking ---


class Scorer(ABC):
    """Remembers every candidate's held-out scores and loss, so that none is fitted twice."""

    at_once = 1  # how many candidates take no longer to score than one

    def __init__(self, targets: Floats, votes: Floats) -> None:
        self.targets, self.votes = targets, votes
        self.losses: dict[Member, float] = {}
        self.scores: dict[Member, Floats] = {}  # of those that could be solved

    @abstractmethod
    def held_out(self, members: list[Member]) -> Iterable[Floats | None]:
        """Each one's scores, or None if it cannot be solved."""

    def __call__(self, members: Iterable[Member]) -> list[float]:
        members = list(members)
        new = [member for member in dict.fromkeys(members) if member not in self.losses]
        for member, scores in zip(new, self.held_out(new) if new else (), strict=True):
            self.losses[member] = np.inf
            if scores is not None:
                self.losses[member] = squared_error(scores, self.targets, self.votes)
                self.scores[member] = scores.astype(np.float32)
        return [self.losses[member] for member in members]

    def loss(self, member: Member) -> float:
        return self([member])[0]

    def best(self, members: Iterable[Member]) -> Member:
        """The member with the least loss. The earliest wins a tie."""
        members = list(members)
        losses = np.array(self(members))
        return members[int(np.argmax(losses <= losses.min() * (1 + policy.TIE)))]

    def stack(
        self, members: list[Member], most: int, *, is_costly: bool = False
    ) -> dict[Member, float]:
        scores = {member: self.scores[member] for member in members if member in self.scores}
        if not scores:  # solving it for the model will tell the user why
            return {members[0]: 1.0}
        return stack(scores, self.targets, self.votes, most, is_costly=is_costly)


class ExactScorer(Scorer):
    """Scores candidates by the exact solver, on all the rows of a cache."""

    def __init__(self, cache: DistanceCache) -> None:
        super().__init__(cache.rows.class_indicators, cache.rows.votes)
        self.cache, self.at_once = cache, 2 if cache.solves_in_parallel else 1

    def held_out(self, members: list[Member]) -> Iterator[Floats | None]:
        cache, jobs = self.cache, [each for member in members for each in member.by_fold]
        cache.prepare(jobs)
        scores = iter(in_parallel(self._solve, jobs, worthwhile=cache.solves_in_parallel))
        for member in members:
            by_fold = [next(scores) for _ in member.by_fold]
            solved = [each for each in by_fold if each is not None]
            is_solved = len(solved) == len(by_fold)
            yield merge_folds(solved, cache.rows.fold_numbers) if is_solved else None

    def _solve(self, member: Member) -> Floats | None:
        cache, kernel, folds = self.cache, member.kernel, self.cache.rows.folds
        if member.has_class_means:
            points = cache.points(member.scaling)
            return member.solver.solve(kernel, points, self.targets, 0.0, folds).held_out
        pairwise = cache.pairwise(member.scaling, kernel)
        try:
            return held_out_scores(kernel, pairwise, self.targets, member.alpha, folds)
        except np.linalg.LinAlgError:
            return None


def stack(
    scores: Mapping[Member, Floats],
    targets: Floats,
    votes: Floats,
    most: int,
    *,
    is_costly: bool = False,
) -> dict[Member, float]:
    """Up to `most` members with their weights, the heaviest first.

    If `is_costly`, each further member must be worth a solve on many rows.
    """
    if len(scores) == 1 or not votes.any():
        return {next(iter(scores)): 1.0}
    has_many = targets.shape[1] >= policy.MANY_CLASSES
    scores = _without_unproven(scores, targets, votes) if has_many else scores
    members, mean = list(scores), np.average(targets, 0, votes)
    centred = np.array(list(scores.values())) - mean
    if not has_many:
        products, stretches = error_products(centred, targets - mean, votes, policy.MOST_STRETCH)

    def weigh(kept: list[int]) -> Floats:
        """The weights of the members in these places, in any unit."""
        if has_many:
            return logit_weights(centred[kept], targets, votes, policy.LOGIT_PULL)[0]
        weights = simplex_weights(products[np.ix_(kept, kept)], votes.sum(), policy.STACK_PULL)
        return np.asarray(stretches[kept] * weights)

    # Each block may have a member with a least weight, and only the best of those is granted it.
    losses = [squared_error(each, targets, votes) for each in scores.values()]
    trusted = min(range(len(members)), key=lambda i: (-members[i].least_weight, losses[i]))
    is_in_reach = losses[trusted] < policy.OUTCLASSED * min(losses)
    floor = members[trusted].least_weight if is_in_reach else 0.0

    def weights_of(kept: list[int]) -> Floats:
        weights = np.zeros(len(members))
        weights[kept] = weigh(kept) if len(kept) > 1 else 1
        weights /= weights.sum()
        if trusted in kept and weights[trusted] < floor:
            weights *= (1 - floor) / (1 - weights[trusted])
            weights[trusted] = floor
        return weights.round(2)  # so that rounding error in the scores does not reach the model

    least, least_cross_fitted = policy.LEAST_COSTLY_WEIGHTS if is_costly else policy.LEAST_WEIGHTS
    weights = weights_of(list(range(len(members))))
    # Cross-fitting costs little on few rows. And even a little of a shared covariance pays for it.
    is_small = len(votes) < policy.ROWS_WORTH_THREADS
    is_cheap = [
        not m.sees_labels or (not is_costly and (is_small or m.finds_modes)) for m in members
    ]
    is_worth_it = np.array(is_cheap) | (weights >= least_cross_fitted)
    if weights[~is_worth_it].any():
        weights = weights_of(np.flatnonzero(is_worth_it).tolist() or [int(weights.argmax())])
    heaviest = np.argsort(-weights, kind="stable")[:most].tolist()
    weights = weights_of([i for i in heaviest if weights[i] >= min(least, weights.max())])
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    return {members[place]: float(weights[place] / weights.sum()) for place in order}


def _without_unproven(
    scores: Mapping[Member, Floats], targets: Floats, votes: Floats
) -> Mapping[Member, Floats]:
    """Leave out the members that have seen the labels, unless they clearly lower the log loss.

    With many classes there are few rows to each, and so much to learn by chance.
    """
    plain = {member: each for member, each in scores.items() if not member.sees_labels}
    if len(plain) in (0, len(scores)):
        return scores
    without, within = (
        logit_weights(np.array(list(own.values())), targets, votes, policy.LOGIT_PULL)[1]
        for own in (plain, scores)
    )
    gain = np.average(without - within, weights=votes)
    error = np.linalg.norm(votes * (without - within - gain)) / votes.sum()
    return scores if gain > 2 * error else plain


# --- Searching for σ and α ---


def line_search(scorer: Scorer, at: Callable[[float], Member], steps: range) -> Member:
    """The best of the candidates `at(step)`, found by going downhill from step 0.

    It takes whole `steps` for as long as they gain, and then tries the lowest point of a parabola
    through the best and its two neighbours. It never goes beyond `steps`.
    """
    at = lru_cache(at)  # making a member takes longer than looking up its loss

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
            new, old = representation.by_fold[0], member.representation.by_fold[0]
            kernel = kernel.widened(sigma_of(new, kernel) / sigma_of(old, kernel))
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
