"""The interface of a solver: what it is given, and what it returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from rich.filesize import decimal

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.errors import MemoryBudgetError
from ksda._utils.pickles import renaming
from ksda._utils.settings import Settings
from ksda._utils.workers import Workers
from ksda.data.blocks import LabelledRows
from ksda.data.samples import Samples
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import KernelCache, multiply
from ksda.representations.scalings import Scaling
from ksda.solvers.local.expansion import LocalExpansion
from ksda.subclasses.targets import Targets

Way = TypeVar("Way", bound="Solver")


@dataclass(frozen=True)
class Member:
    """One kernel ridge regression of the ensemble.

    If its representation was learned from the labels, `blind[f]` was learned without fold f.
    Under a solver with `Growth`, it has either trees of local cells, or landmarks.
    """

    representation: Scaling
    kernel: Kernel
    alpha: float
    blind: tuple[Scaling, ...] = ()
    n_trees: int = 0
    n_landmarks: int = 0

    @property
    def held_out_members(self) -> list["Member"]:
        """Whose held-out scores can be trusted: its own, or one member's for each fold."""
        return [Member(blind, self.kernel, self.alpha) for blind in self.blind] or [self]

    @property
    def is_aligned(self) -> bool:
        """Whether it weighs the columns, and not yet by the labels."""
        return self.representation.keeps_columns and not self.blind

    def not_positive_definite(self) -> ValueError:
        return ValueError(
            f"The Gram matrix plus alpha={self.alpha:.3g} is not positive definite. Raise alpha; "
            "if the kernel is your own, check that it is positive semi-definite."
        )


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function x ↦ k(representation(x), centres) · coefficients + intercept."""

    representation: Scaling
    kernel: Kernel
    centres: Floats
    coefficients: Floats
    intercept: Floats

    __setstate__ = renaming(view="representation")

    @property
    def has_gradient(self) -> bool:
        """Along the caller's columns."""
        return self.representation.keeps_columns and self.kernel.family != "hamming"

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def __call__(self, points: Floats) -> Floats:
        """At rows that are already represented."""
        return multiply(self.kernel, points, self.centres, self.coefficients) + self.intercept

    def gradients(self, points: Floats) -> Floats:
        """Points × features × outputs."""
        return self.kernel.gradients(points, self.centres, self.coefficients)

    def times(self, matrix: Floats) -> Self:
        return replace(
            self, coefficients=self.coefficients @ matrix, intercept=self.intercept @ matrix
        )


Term = Expansion | LocalExpansion


@dataclass(frozen=True, eq=False)
class Solution:
    """A member's fit. `fitted` and `held_out` are its scores on the calibration rows.

    `means` is its mean score in each segment, and `sizes` their weight, over all training rows.
    If there are other rows, `embed(matrix)` gives every row's held-out scores times the matrix.
    `eigenvalues` says that the scores are no regression, but discriminant axes already.
    """

    expansion: Term
    fitted: Floats
    held_out: Floats
    means: Floats
    sizes: Floats
    embed: Callable[[Floats], Any] | None = None
    eigenvalues: Floats | None = None


@dataclass(frozen=True)
class Limits:
    """The sizes at which the default changes its ways. tuning/policy.py sets them."""

    exact_rows: int
    float32_rows: int
    tuning_rows: tuple[int, int, int]
    calibration_rows: int
    landmarks: tuple[int, int, int]
    landmarks_a_root_row: int
    kept_bytes: float
    cheap_direct_pass: float
    members: tuple[int, int, int]
    features: int
    local_rows: tuple[int, int]
    narrow_features: int
    local_values: float
    cell_rows: int
    trees: int
    first_landmarks: int
    landmark_growth: int
    grown_values: float
    blind_share: float


@dataclass(frozen=True)
class Growth:
    """A solver's room: rising numbers of landmarks, and the most features of a local member."""

    landmarks: list[int]
    widest: int


@dataclass(frozen=True)
class Job:
    """What a solver is sized for."""

    rows: LabelledRows
    settings: Settings
    limits: Limits
    n_threads: int
    is_table: bool = True  # as far as is known

    @property
    def n_rows(self) -> int:
        return self.rows.source.shape[0]

    @property
    def n_features(self) -> int:
        return self.rows.source.shape[1]

    @property
    def width(self) -> int:
        """The most features that a member can have."""
        return max(self.n_features, 0 if self.is_table else self.limits.features)

    @property
    def n_classes(self) -> int:
        return len(self.rows.classes)

    @property
    def n_outputs(self) -> int:
        """The most subclasses that a solve can have."""
        counts = self.settings.n_subclasses
        most = self.settings.most_subclasses * self.n_classes if counts is None else counts.sum()
        return min(int(most), self.n_rows)

    def tuning_sizes(self, wanted: int) -> Iterator[int]:
        """Rows to tune on: as near to `wanted` as the limits allow, then fewer and fewer."""
        least, usual, most = self.limits.tuning_rows
        rows = min(max(wanted, usual), most, self.n_rows)
        yield rows
        while rows > least:
            rows = max(int(rows * 0.7), least)
            yield rows

    def first_that_fits(self, ways: Iterable[Way]) -> Way:
        needs, settings = [], self.settings
        for way in ways:
            needs.append(way.bytes(self))
            if needs[-1] <= settings.max_memory:
                return way
        if settings.kernel == "precomputed":
            advice = ", or pass the features and a kernel so that solver='nystrom' can run"
        elif settings.solver == "exact":
            advice = ", or use solver='auto' or 'nystrom'"
        else:
            advice = "" if settings.n_landmarks is None else ", or lower n_landmarks"
        raise MemoryBudgetError(
            f"Fitting {self.n_rows:,} rows of {self.n_features:,} features in {self.n_classes:,} "
            f"classes needs about {decimal(int(min(needs)))}, but max_memory is "
            f"{decimal(settings.max_memory)}. Raise max_memory{advice}."
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows, right-hand sides and folds. `cache` holds the calibration rows."""

    job: Job
    samples: Samples
    targets: Targets
    cache: KernelCache
    random: np.random.Generator

    @cached_property
    def segments(self) -> Indices:
        """The calibration rows' targets."""
        data = self.samples.calibration
        is_known = self.samples.tunes_on_all_rows
        return self.targets.segments if is_known else self.targets(data.X, data.labels)

    def class_scores(self, solution: Solution) -> Floats:
        """The calibration rows' held-out scores, summed over each class's segments."""
        return solution.held_out @ indicators(self.targets.classes, self.job.n_classes)


class Solver(Protocol):
    """One way to run a fit, with its sizes settled."""

    @property
    def name(self) -> str: ...

    def most_members(self, job: Job) -> int: ...

    def growth(self, job: Job, leader: Member) -> Growth | None:
        """None if it solves each member in one way only."""
        return None

    def bytes(self, job: Job) -> float:
        """An upper bound on what the fit allocates, the caller's own arrays aside."""

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples: ...

    def solve(self, members: list[Member], problem: Problem) -> list[Solution]: ...


# By the name that users give: the ways in which a solver could run a job, the best first.
Solvers = Mapping[str, Callable[[Job], Iterator[Solver]]]
