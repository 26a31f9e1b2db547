"""The "cv" criterion: the σ and the subclasses whose nearest-mean rule cross-validates best."""

from dataclasses import replace

import numpy as np

from ksda.arrays import Floats, Indices, indicators
from ksda.axes import Axes, subclass_means
from ksda.classifiers.nearest import NearestPrototype
from ksda.compute.workers import Workers
from ksda.holdout import sparing_classes
from ksda.settings import Settings
from ksda.solvers.members import Member, fit_view, not_positive_definite
from ksda.solvers.nonparametric import solve_nonparametric
from ksda.subclasses import Ordering, Partition
from ksda.training import TrainingSet
from ksda.tuning.bandwidth import Bandwidth, starting_sigma
from ksda.tuning.judge import Judge, worth_threads
from ksda.tuning.ridge import best_ridge

_FOLDS = 5
# Multiples of σ0, the nearest first so that they win a tie.
_WIDTHS = (1.0, 2.0, 0.5, 4.0, 0.25, 8.0, 0.125)


def cross_validate_bandwidth(
    data: TrainingSet,
    member: Member,
    partitions: list[Partition],
    settings: Settings,
    random: np.random.Generator,
    workers: Workers,
) -> Bandwidth:
    """Each fold cuts its own subclasses, as many as in each of `partitions`."""
    kernel, members = member.kernel, [member]
    if kernel.is_radial and settings.sigma is None:
        start = starting_sigma(data.pairwise(member.view, kernel, workers), kernel)
        members = [replace(member, kernel=kernel.with_sigma(start * width)) for width in _WIDTHS]
    if settings.alpha is None:
        judge = Judge(data, workers)
        members = [best_ridge(judge, candidate) for candidate in members]
    folds = data.holdout.folds(data.labels, _FOLDS, random)

    def hits(fold: int) -> Floats:
        held = sparing_classes(folds == fold, data.labels)
        if not held.any():
            return np.zeros((len(members), len(partitions)))
        train = data.take(np.flatnonzero(~held))
        view = member.blind_views[fold % len(member.blind_views)] if member.blind_views else None
        seen = [replace(candidate, view=view or candidate.view) for candidate in members]
        if settings.n_neighbors is None:
            counts = [partition.counts for partition in partitions]
            guesses = _by_subclasses(train, data.X[held], seen, counts, settings, workers)
        else:
            guesses = _by_neighbours(train, data.X[held], seen, settings, workers)
        return np.asarray((guesses == data.labels[held]) @ data.holdout.weights[held])

    total = np.sum(workers.map(hits, range(_FOLDS), parallel=worth_threads(data)), axis=0)
    accuracies = (total / max(data.holdout.weights.sum(), 1)).round(9)
    cut, width = divmod(int(accuracies.T.argmax()), len(members))
    tried = {m.kernel.sigma: row for m, row in zip(members, accuracies, strict=True)}
    return Bandwidth(members[width].kernel, partitions[cut], False, dict(sorted(tried.items())))


def _by_subclasses(
    train: TrainingSet,
    X: Floats,
    members: list[Member],
    counts: list[Indices],
    settings: Settings,
    workers: Workers,
) -> Indices:
    """Members × partitions × rows of X: the class that each predicts."""
    view, kernel = members[0].view, members[0].kernel
    pairwise = train.pairwise(view, kernel, workers)
    ordering = Ordering.of(pairwise, train.class_slices, is_gram=not kernel.is_radial)
    partitions = [ordering.cut(count) for count in counts]
    targets = [indicators(ordering.labels(p), len(p.sizes)) for p in partitions]
    splits = np.cumsum([len(partition.sizes) for partition in partitions])[:-1]
    across = kernel.pairwise(view(X), train.centres(view, kernel))
    guesses = np.empty((len(members), len(partitions), len(X)), np.intp)
    for row, member in enumerate(members):
        try:
            fit = fit_view(train, member, view, np.hstack(targets), workers)
        except np.linalg.LinAlgError:
            raise not_positive_definite(member) from None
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
    train: TrainingSet, X: Floats, members: list[Member], settings: Settings, workers: Workers
) -> Indices:
    guesses, n_classes = [], len(train.class_sizes)
    for member in members:
        term, fitted, _ = solve_nonparametric(train, train, member, settings, workers)
        rule = NearestPrototype(
            subclass_means(fitted, train.labels, n_classes), np.arange(n_classes)
        )
        projected = term.kernel(term.view(X), term.centres) @ term.coefficients + term.intercept
        guesses.append([rule.predict(projected)])
    return np.array(guesses)
