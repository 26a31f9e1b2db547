"""The paper's procedure: one criterion picks σ and the subclasses, then held-out error picks α.

It takes the place of candidates.py when the user names a `criterion`.
"""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.workers import in_parallel
from ksda.auto import policy
from ksda.auto.learning import scaled_by_likelihood
from ksda.auto.plan import Job, Plan, Record, Settings, fixed_scaling
from ksda.auto.search import DistanceCache, MemberSearch
from ksda.core import criteria
from ksda.core.discriminant import Axes
from ksda.core.linear import class_means
from ksda.core.members import Member, solve_members
from ksda.core.nonparametric import KernelNDA
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import make_folds, sparing_classes
from ksda.core.rules import NearestPrototype
from ksda.core.subclasses import Ordering, Partition, Targets


def plan_by_criterion(cache: DistanceCache, job: Job, random: np.random.Generator) -> Plan:
    settings = job.settings
    assert settings.kernel is not None
    scaling, record = fixed_scaling(ColumnStatistics(cache.rows.X), settings), Record()
    kernel = settings.kernel.with_sigma(settings.sigma or 1.0)
    member = Member(scaling, kernel, settings.alpha or 1.0)
    if settings.feature_scaling == "learned":
        learned = next(scaled_by_likelihood(cache, scaling, len(cache.rows)))
        member = replace(member, representation=learned.representation)

    def sample(size: int) -> DistanceCache:
        rows = cache.rows.sample(size, random)
        return cache if rows is cache.rows else DistanceCache(rows)

    ordering = cache.ordering(member, settings.n_subclasses)
    partitions = ordering.candidates(settings.n_subclasses, job.most_subclasses)
    if settings.criterion == "cv":
        some = sample(policy.CV_ROWS)
        bandwidth = cross_validate_bandwidth(some, member, partitions, settings, random)
    else:
        bandwidth = _bandwidth(cache, member, ordering, partitions, settings)
    for kernel, values in bandwidth.tried.items():
        tried = replace(member, kernel=kernel, alpha=np.nan)
        for partition, value in zip(partitions, values, strict=True):
            record.add("criterion", tried, n_subclasses=partition.counts.max(), criterion=value)
    member = replace(member, kernel=bandwidth.kernel)
    if bandwidth.at_bound:
        warnings.warn(
            f"The {settings.criterion} criterion was still improving at sigma="
            f"{bandwidth.kernel.width:.4g}, the end of its search range. Scale the features, "
            "give sigma, or use another criterion.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if settings.alpha is None:
        search = MemberSearch(sample(max(policy.TUNING_ROWS[2], len(cache.rows) // 4)), settings)
        member = search.with_best_ridge(member)
        record.add_members(search.scorer.losses)
    targets = Targets.of(ordering, [bandwidth.partition])
    return Plan({member: 1.0}, targets, scaling, record, candidates={member: np.nan})


def _bandwidth(
    cache: DistanceCache,
    member: Member,
    ordering: Ordering,
    partitions: list[Partition],
    settings: Settings,
) -> criteria.Bandwidth:
    kernel, criterion = member.kernel, criteria.CRITERIA[str(settings.criterion)]
    pairwise = cache.pairwise(member.scaling, kernel)
    summer = criteria.BlockSummer(pairwise, ordering, partitions)
    if kernel.width is None or settings.sigma is not None:  # only the partition is left to choose
        values = np.array([criterion(sums)[0] for sums in summer(kernel)])
        return criteria.Bandwidth(kernel, partitions[values.argmax()], False, {kernel: values})
    found = criteria.search_bandwidth(
        summer, criterion, kernel.with_sigma(criteria.starting_sigma(pairwise, kernel))
    )
    if found.at_bound and settings.criterion == "bregman":
        # Every divergence is nearly 0 there, so their order says nothing about subclasses.
        return replace(found, partition=partitions[0])
    return found


# --- The "cv" criterion: the σ and the subclasses whose nearest-mean rule cross-validates best ---


def cross_validate_bandwidth(
    cache: DistanceCache,
    member: Member,
    partitions: list[Partition],
    settings: Settings,
    random: np.random.Generator,
) -> criteria.Bandwidth:
    """Each fold cuts its own subclasses, as many as in each of `partitions`."""
    rows, kernel, members = cache.rows, member.kernel, [member]
    if kernel.width and settings.sigma is None:
        start = criteria.starting_sigma(cache.pairwise(member.scaling, kernel), kernel)
        members = [
            replace(member, kernel=kernel.with_sigma(start * width)) for width in policy.CV_WIDTHS
        ]
    members = list(map(MemberSearch(cache, settings).with_best_ridge, members))
    folds = make_folds(rows.labels, rows.folds.units, policy.CV_FOLDS, random)

    def hits(fold: int) -> Floats:
        held = sparing_classes(folds == fold, rows.labels)
        if not held.any():
            return np.zeros((len(members), len(partitions)))
        train = DistanceCache(rows.take(np.flatnonzero(~held)))
        seen = [each.by_fold[fold % len(each.by_fold)] for each in members]
        if settings.n_neighbors is None:
            guesses = _by_subclasses(train, rows.X[held], seen, partitions, settings)
        else:
            guesses = _by_neighbours(train, rows.X[held], seen, settings)
        return np.asarray((guesses == rows.labels[held]) @ rows.votes[held])

    by_fold = in_parallel(hits, range(policy.CV_FOLDS), worthwhile=cache.solves_in_parallel)
    accuracies = (np.sum(by_fold, axis=0) / max(rows.votes.sum(), 1)).round(9)
    cut, width = divmod(int(accuracies.T.argmax()), len(members))
    by_width = sorted(range(len(members)), key=policy.CV_WIDTHS.__getitem__)
    tried = {members[place].kernel: accuracies[place] for place in by_width}
    return criteria.Bandwidth(members[width].kernel, partitions[cut], False, tried)


def _by_subclasses(
    train: DistanceCache,
    X: Floats,
    members: list[Member],
    cuts: list[Partition],
    settings: Settings,
) -> Indices:
    """Members × cuts × rows of X: the class that each predicts."""
    ordering, new_points = train.ordering(members[0], None), members[0].scaling(X)
    partitions = [ordering.cut(cut.counts) for cut in cuts]
    targets, guesses = Targets.of(ordering, partitions), []
    segments = indicators(targets.segments, targets.count)
    for member in members:
        (fit,) = solve_members([member], train.points, segments, train.rows.folds)
        new = fit.expansion(new_points)
        for partition, division in zip(partitions, targets.divisions, strict=True):
            merge = indicators(division, len(partition.sizes))  # adds up each subclass's segments
            fitted = fit.fitted @ merge
            means = class_means(fitted, division[targets.segments])
            axes = Axes.fit(means, fitted, partition, settings.priors)
            loadings = axes.leading(settings.n_components).loadings
            rule = NearestPrototype(means @ loadings, partition.classes)
            guesses.append(rule.predict(new @ merge @ loadings))
    return np.reshape(guesses, (len(members), len(cuts), len(X)))


def _by_neighbours(
    train: DistanceCache, X: Floats, members: list[Member], settings: Settings
) -> Indices:
    assert settings.n_neighbors is not None
    method = KernelNDA(settings.n_neighbors, settings.n_components, settings.priors)
    guesses, rows = [], train.rows
    for member in members:
        term, fitted, _ = method.solve(member, rows, rows)
        rule = NearestPrototype(class_means(fitted, rows.labels), np.unique(rows.labels))
        guesses.append([rule.predict(term(X))])
    return np.array(guesses)
