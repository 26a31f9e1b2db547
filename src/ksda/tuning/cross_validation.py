"""The "cv" criterion: the σ and the subclasses whose nearest-mean rule cross-validates best."""

from dataclasses import replace

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.settings import Settings
from ksda.classifiers.nearest import NearestPrototype
from ksda.data.folds import make_folds, sparing_classes
from ksda.kernels.operations import KernelCache
from ksda.linear.eigenproblem import class_means
from ksda.linear.kernel_nda import solve_nonparametric
from ksda.solvers.base import Member
from ksda.solvers.exact import fit_member
from ksda.subclasses.axes import Axes, subclass_means
from ksda.subclasses.ordering import Ordering, Partition
from ksda.tuning.bandwidth import Bandwidth, starting_sigma
from ksda.tuning.search import MemberSearch

_FOLDS = 5
# Multiples of σ0, the nearest first so that they win a tie.
_WIDTHS = (1.0, 2.0, 0.5, 4.0, 0.25, 8.0, 0.125)


def cross_validate_bandwidth(
    cache: KernelCache,
    member: Member,
    partitions: list[Partition],
    settings: Settings,
    random: np.random.Generator,
) -> Bandwidth:
    """Each fold cuts its own subclasses, as many as in each of `partitions`."""
    data, kernel, members = cache.data, member.kernel, [member]
    if kernel.is_radial and settings.sigma is None:
        start = starting_sigma(cache.pairwise(member.representation, kernel), kernel)
        members = [replace(member, kernel=kernel.with_sigma(start * width)) for width in _WIDTHS]
    members = list(map(MemberSearch(cache, settings).with_best_ridge, members))
    folds = make_folds(data.labels, data.holdout.units, _FOLDS, random)

    def hits(fold: int) -> Floats:
        held = sparing_classes(folds == fold, data.labels)
        if not held.any():
            return np.zeros((len(members), len(partitions)))
        train = KernelCache(data.take(np.flatnonzero(~held)), cache.workers)
        seen = [each.held_out_members[fold % len(each.held_out_members)] for each in members]
        if settings.n_neighbors is None:
            counts = [partition.counts for partition in partitions]
            guesses = _by_subclasses(train, data.X[held], seen, counts, settings)
        else:
            guesses = _by_neighbours(train, data.X[held], seen, settings)
        return np.asarray((guesses == data.labels[held]) @ data.holdout.weights[held])

    total = np.sum(cache.workers.map(hits, range(_FOLDS), parallel=cache.worth_threads), axis=0)
    accuracies = (total / max(data.holdout.weights.sum(), 1)).round(9)
    cut, width = divmod(int(accuracies.T.argmax()), len(members))
    tried = {m.kernel.sigma: row for m, row in zip(members, accuracies, strict=True)}
    return Bandwidth(members[width].kernel, partitions[cut], False, dict(sorted(tried.items())))


def _by_subclasses(
    train: KernelCache, X: Floats, members: list[Member], counts: list[Indices], settings: Settings
) -> Indices:
    """Members × partitions × rows of X: the class that each predicts."""
    scaling, kernel = members[0].representation, members[0].kernel
    ordering = Ordering.of_rows(train, scaling, kernel, None)
    partitions = [ordering.cut(count) for count in counts]
    targets = [indicators(ordering.labels(p), len(p.sizes)) for p in partitions]
    splits = np.cumsum([len(partition.sizes) for partition in partitions])[:-1]
    across = kernel.pairwise(scaling(X), train.centres(scaling, kernel))
    guesses = np.empty((len(members), len(partitions), len(X)), np.intp)
    for row, member in enumerate(members):
        fit = fit_member(train, member, np.hstack(targets))
        new = member.kernel.values(across, np.empty_like(across)) @ fit.coefficients + fit.intercept
        parts = zip(partitions, np.hsplit(fit.fitted, splits), np.hsplit(new, splits), strict=True)
        for column, (partition, fitted, scores) in enumerate(parts):
            means = subclass_means(fitted, ordering.labels(partition), len(partition.sizes))
            axes = Axes.fit(means, fitted, partition, settings.priors).leading(
                settings.n_components
            )
            rule = NearestPrototype(means @ axes.loadings, partition.classes)
            guesses[row, column] = rule.predict(scores @ axes.loadings)
    return guesses


def _by_neighbours(
    train: KernelCache, X: Floats, members: list[Member], settings: Settings
) -> Indices:
    guesses, data = [], train.data
    for member in members:
        expansion, fitted, _ = solve_nonparametric(data, data, member, settings, train.workers)
        rule = NearestPrototype(class_means(fitted, data.labels), np.unique(data.labels))
        guesses.append([rule.predict(expansion(expansion.representation(X)))])
    return np.array(guesses)
