"""The members of a model: solving each on rows in memory, and stacking them.

A member is one kernel ridge regression. Stacking weighs several by how well their held-out scores,
added up, give the classes. It can judge that by squared error, or by log loss.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, logsumexp, softmax

from ksda._utils.arrays import Floats, Indices
from ksda._utils.workers import in_parallel, stage
from ksda.core.calibration import weigh_evidence
from ksda.core.kernel import Kernel
from ksda.core.representations.base import Block
from ksda.core.representations.learned import CrossFitted
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import Folds, merge_folds
from ksda.core.solvers.base import Features, Solution, Solver
from ksda.core.solvers.means import ClassMeans
from ksda.core.solvers.ridge import ExactSolver


@dataclass(frozen=True)
class Member:
    """One kernel ridge regression. A model is a weighted sum of the scores of a few.

    For X of n rows × columns, the representation r gives n × features, and the member's scores are

        kernel(r(X), centres) · A + b        (n × outputs)

    The `solver` finds the centres, A and b from the training rows, with the ridge `alpha`. The
    local solver has one such sum in each cell. A member only describes the regression, and is
    hashable, so that a search can remember its result. `solve_members` gives its `Solution`.

    `block` holds the columns that the representation is meant for, or None if that is all of them.
    A member that `finds_modes` has features on which the modes of each class stand apart. One
    with a `least_weight` is trusted that far in a stack, unless it does much worse than the others.
    """

    representation: Scaling | CrossFitted
    kernel: Kernel
    alpha: float
    solver: Solver = ExactSolver()  # noqa: RUF009  # it is immutable
    block: Block | None = None
    finds_modes: bool = False
    least_weight: float = 0.0

    @property
    def scaling(self) -> Scaling:
        """The representation for new rows."""
        return self.representation.whole

    @property
    def sees_labels(self) -> bool:
        return self.representation.sees_labels

    @property
    def has_class_means(self) -> bool:
        """Whether it is no regression, but gives probabilities by the distances to those means."""
        return self.solver == ClassMeans()

    @property
    def by_fold(self) -> list["Member"]:
        """The members whose held-out scores can be trusted: itself, or one for each fold."""
        if not self.sees_labels:
            return [self]
        return [replace(self, representation=each) for each in self.representation.by_fold]

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Turn a failed factorisation into an error that tells the user what to change.

        A search does without this, since it can simply pass over a candidate that fails.
        """
        try:
            yield
        except np.linalg.LinAlgError:
            raise ValueError(
                f"The Gram matrix plus alpha={self.alpha:.3g} is not positive definite. Raise "
                "alpha; if the kernel is your own, check that it is positive semi-definite."
            ) from None


def solve_members(
    members: list[Member],
    features_under: Callable[[Scaling], Features],
    targets: Floats,
    folds: Folds,
    *,
    parallel: bool = False,
) -> list[Solution]:
    """Each member's solution. `features_under(scaling)` gives the training rows' features.

    A cross-fitted member is solved once for new rows, and once more for each fold's scores.
    """

    solved: dict[Member, Solution] = {}

    def held_out(member: Member) -> Floats:
        features, solver = features_under(member.scaling), member.solver
        with member.explaining_failure():
            solution = solver.solve(member.kernel, features, targets, member.alpha, folds)
        if member in members:  # a fold's solution is let go, since it holds a copy of all the rows
            solved[member] = solution
        return solution.held_out

    needed = list(dict.fromkeys(each for member in members for each in (member, *member.by_fold)))
    with stage("Solving"):
        scores = dict(zip(needed, in_parallel(held_out, needed, worthwhile=parallel), strict=True))
    return [
        replace(solved[m], held_out=merge_folds([scores[own] for own in m.by_fold], folds.numbers))
        for m in members
    ]


# --- Stacking by squared error ---


def squared_error(scores: Floats, targets: Floats, row_weights: Floats) -> float:
    """A member's loss: the weighted mean, over the rows, of ‖scores − targets‖²."""
    errors, total = scores - targets, row_weights.sum()
    return float(row_weights @ np.einsum("ij,ij->i", errors, errors) / total) if total else 1.0


def error_products(
    scores: Floats, targets: Floats, row_weights: Floats, most_stretch: float
) -> tuple[Floats, Floats]:
    """Members × members: the mean products of their errors; and the stretch that each was given.

    `scores` is members × rows × classes. Each member's are first multiplied by the factor, from 1
    to `most_stretch`, that gives the least error. They and the targets should be centred.
    """
    roots = np.sqrt(row_weights / row_weights.sum())[:, None]
    flat, wanted = (roots * scores).reshape(len(scores), -1), (roots * targets).ravel()
    stretches = np.clip(flat @ wanted / (np.vecdot(flat, flat) + 1e-300), 1, most_stretch)
    errors = stretches[:, None] * flat - wanted
    return errors @ errors.T, stretches


def simplex_weights(products: Floats, n_rows: float, strength: float) -> Floats:
    """The w ≥ 0 with Σw = 1 that minimises w'Pw + λ‖w − v‖², in units of the least loss.

    P holds the mean products of the members' errors, so w'Pw is the squared error of their sum.
    With few rows P is noisy, and the best w for it would not be the best on new rows. So w is
    pulled towards v, which needs only each member's own loss: v ∝ exp(−√n × loss / least loss).
    λ is `strength` / n, so the pull fades as the number of rows n grows.

    Since Σw = 1, the whole objective can be written as w'R'Rw. Its minimum is in proportion to the
    u ≥ 0 that minimises ‖Ru − R⁻ᵀ1‖², which is a non-negative least squares problem.
    """
    losses, identity = np.diag(products) + 1e-9, np.eye(len(products))
    by_loss = softmax(-(n_rows**0.5) * losses / losses.min())
    departure = identity - by_loss[:, None]
    pull = strength / n_rows * departure.T @ departure
    root = np.linalg.cholesky((products + 1e-9 * identity) / losses.min() + pull + 1e-6 * identity)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return np.asarray(weights / weights.sum())


# --- Stacking by log loss ---


def logit_weights(
    scores: Floats, targets: Floats, row_weights: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """The likeliest w ≥ 0, if the logits are Σ w × a member's scores, plus the log priors.

    `scores` is members × rows × classes. Also gives each row's log loss. The `ridge` is on the
    weights that the members would have if their scores all had a spread of 1.
    """
    total, shares = row_weights.sum(), np.average(targets, 0, row_weights)
    log_priors = np.log(np.maximum(shares, 0.5 / total))
    # Softening the targets, as by one more row of any class, keeps the weights finite.
    soft = row_weights[:, None] * (total * targets + shares) / (total + 1)
    flat = (scores - scores.mean(axis=2, keepdims=True)).reshape(len(scores), -1)
    spreads = flat.std(axis=1) + 1e-12
    flat = flat / spreads[:, None]

    def logs(weights: Floats) -> Floats:
        return np.asarray(log_softmax((weights @ flat).reshape(targets.shape) + log_priors, axis=1))

    def objective(weights: Floats) -> tuple[float, Floats]:
        errors = row_weights[:, None] * np.exp(found := logs(weights)) - soft
        loss = ridge * weights @ weights / 2 - np.vdot(soft, found)
        return float(loss), flat @ errors.ravel() + ridge * weights

    start, bounds = np.full(len(scores), 2 / len(scores)), [(1e-6, None)] * len(scores)
    weights = minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-7).x
    return weights / spreads, -np.vecdot(logs(weights), targets)


def likeliest_mix(scores: Floats, labels: Indices, weights: Floats) -> tuple[Floats, float]:
    """Weights ≥ 0 for several sets of class scores, summed as logits; and the mean log loss."""
    rows, scored = weights > 0, np.bincount(labels, weights) > 0
    if scored.sum() < 2:
        return np.ones(len(scores)), 0.0
    scores, labels = scores[:, rows][:, :, scored], (np.cumsum(scored) - 1)[labels[rows]]
    slopes, offsets = weigh_evidence(scores, labels, weights[rows], chance_gain=1e-9)
    logits = np.tensordot(slopes, scores, 1) + offsets + np.log(np.bincount(labels, weights[rows]))
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels]
    return slopes, float(np.average(losses, weights=weights[rows]))
