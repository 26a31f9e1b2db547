"""Judging candidates by their held-out error on the class indicators, and stacking them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats
from ksda.auto import policy
from ksda.auto.cache import DistanceCache
from ksda.core.folds import merge_folds
from ksda.core.members import Member
from ksda.core.solvers.exact import held_out_scores
from ksda.core.stacking import (
    best_stretch,
    error_products,
    logit_weights,
    simplex_weights,
    squared_error,
)

Weigher = Callable[[list[int]], Floats]  # from some members' places to their weights, in any unit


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
        scores = iter(cache.workers.map(self._solve, jobs, parallel=cache.solves_in_parallel))
        for member in members:
            by_fold = [next(scores) for _ in member.by_fold]
            solved = [each for each in by_fold if each is not None]
            is_solved = len(solved) == len(by_fold)
            yield merge_folds(solved, cache.rows.fold_numbers) if is_solved else None

    def _solve(self, member: Member) -> Floats | None:
        cache, kernel, folds = self.cache, member.kernel, self.cache.rows.folds
        pairwise = cache.pairwise(member.scaling, kernel)
        try:
            return held_out_scores(
                kernel, pairwise, self.targets, member.alpha, folds, cache.workers
            )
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
    members, by_loss = list(scores), _by_log_loss if has_many else _by_squared_error
    weigh = by_loss(np.array(list(scores.values())) - np.average(targets, 0, votes), targets, votes)

    def weights_of(kept: list[int]) -> Floats:
        weights = np.zeros(len(members))
        weights[kept] = weigh(kept) if len(kept) > 1 else 1
        weights /= weights.sum()
        return weights.round(2)  # so that rounding error in the scores does not reach the model

    weights = weights_of(list(range(len(members))))
    if is_costly:
        is_cross_fitted = np.array([member.sees_labels for member in members])
        worth_it = np.flatnonzero(~is_cross_fitted | (weights >= policy.LEAST_CROSS_FITTED_WEIGHT))
        weights = weights_of(worth_it.tolist() or [int(weights.argmax())])
    least = min(policy.LEAST_COSTLY_WEIGHT if is_costly else policy.LEAST_WEIGHT, weights.max())
    heaviest = np.argsort(-weights, kind="stable")[:most].tolist()
    weights = weights_of([place for place in heaviest if weights[place] >= least])
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    return {members[place]: float(weights[place] / weights.sum()) for place in order}


def _by_squared_error(centred: Floats, targets: Floats, votes: Floats) -> Weigher:
    targets = targets - np.average(targets, 0, votes)
    stretches = np.clip([best_stretch(s, targets, votes) for s in centred], 1, policy.MOST_STRETCH)
    products = error_products(map(np.multiply, stretches, centred), targets, votes)
    weights = partial(simplex_weights, n_rows=votes.sum(), strength=policy.STACK_PULL)
    return lambda kept: stretches[kept] * weights(products[np.ix_(kept, kept)])


def _by_log_loss(centred: Floats, targets: Floats, votes: Floats) -> Weigher:
    return lambda kept: logit_weights(centred[kept], targets, votes, policy.LOGIT_PULL)[0]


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
