"""Choosing the solver, the landmarks and the block sizes from the data's size and the budget.

The estimates are upper bounds on what a fit allocates, the caller's own arrays aside.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from ksda.compute.memory import MemoryBudgetError, format_size
from ksda.linear.nonparametric import MOST_AXES
from ksda.settings import Settings
from ksda.solvers.nystrom import N_MODELS
from ksda.training import FEW_ROWS, N_FOLDS

_MOST_EXACT_ROWS = 10_000
_DIRECT_LANDMARKS = 2_000
_MOST_LANDMARKS = 10_000
_LEAST_LANDMARKS = 100
_MOST_KEPT_BYTES = 3e9
# Up to this many multiplications, one direct pass is quick whatever the number of landmarks.
_CHEAP_DIRECT_PASS = 1e11
_TUNING_ROWS = (200, 1_000, 2_000)  # the least, the usual, and the most
_WITNESS_ROWS = 5_000
_CANDIDATES_A_LANDMARK = 3
_NEIGHBOURLY_ROWS = 10_000


@dataclass(frozen=True)
class Job:
    n_rows: int
    n_features: int
    n_classes: int
    n_threads: int
    is_remote: bool
    settings: Settings

    @property
    def n_outputs(self) -> int:
        """The most right-hand sides that a solve can have."""
        counts = self.settings.n_subclasses
        if counts is not None:
            return min(int(counts.sum()), self.n_rows)
        return min(self.settings.most_subclasses * self.n_classes, self.n_rows)


@dataclass(frozen=True)
class Exact:
    tuning_rows: int

    def bytes(self, job: Job) -> float:
        return _exact_bytes(job, job.n_rows, self.tuning_rows)

    def is_exact(self, job: Job) -> bool:
        return True


@dataclass(frozen=True)
class Nystrom:
    tuning_rows: int
    n_landmarks: int
    block_rows: int
    iterative: bool = False
    single: bool = False  # float32
    keep_blocks: bool = False

    @property
    def witness_rows(self) -> int:
        return int(_WITNESS_ROWS * min(self.tuning_rows / _TUNING_ROWS[1], 1))

    @property
    def sample_rows(self) -> int:
        return max(_CANDIDATES_A_LANDMARK * self.n_landmarks, self.tuning_rows) + self.witness_rows

    def is_exact(self, job: Job) -> bool:
        return self.n_landmarks == job.n_rows

    def bytes(self, job: Job) -> float:
        m, threads, width = self.n_landmarks, job.n_threads, 4 if self.single else 8
        rows, sample = (
            min(self.block_rows, job.n_rows),
            min(max(self.sample_rows, 2 * job.n_classes), job.n_rows),
        )
        in_flight = 3 if threads == 1 else 2 * threads + 3
        samples = 8 * sample * (4 * job.n_features + 10 * job.n_outputs + 50)
        reading = 8 * rows * (job.n_features + job.n_outputs + 8) * (4 * threads + in_flight)
        tiles = 8 * threads * 3 * min(rows, 1024) * min(max(m, self.tuning_rows), 1024)
        vectors = 8 * m * N_MODELS * job.n_outputs * (10 + in_flight)
        if self.iterative:
            solving = width * (2 * m * m + m * (job.n_rows if self.keep_blocks else threads * rows))
        else:
            solving = 8 * (N_FOLDS * m * m * in_flight + 2 * threads * rows * m)
        per_row = 0 if job.is_remote else 8 * job.n_rows * (job.n_outputs + 1)
        tuning = _exact_bytes(job, *[min(self.tuning_rows, job.n_rows)] * 2)
        return samples + max(tuning, reading + tiles + vectors + solving + per_row)


@dataclass(frozen=True)
class Neighbourly(Nystrom):
    """KNDA's layout. It learns from its whole sample, and calibrates on it too."""

    @property
    def witness_rows(self) -> int:
        return 0

    @property
    def sample_rows(self) -> int:
        return min(max(_NEIGHBOURLY_ROWS, self.n_landmarks), 20 * self.n_landmarks + 1000)

    def bytes(self, job: Job) -> float:
        m, rows = self.n_landmarks, min(max(self.sample_rows, 2 * job.n_classes), job.n_rows)
        n_axes = min(job.settings.n_components or max(MOST_AXES, job.n_classes), m)
        solving = 8 * (8 * m * m + 4 * rows * m + 6 * min(rows * rows, 2**21))
        reading = 8 * min(self.block_rows, job.n_rows) * (job.n_features + n_axes + 1024)
        per_row = 0 if job.is_remote else 8 * job.n_rows * (n_axes + 1)
        samples = 8 * rows * (12 * job.n_features + 10 * n_axes + 50)
        tuning = _exact_bytes(job, self.tuning_rows, self.tuning_rows)
        return samples + tuning + solving + 4 * job.n_threads * reading + per_row


Layout = TypeVar("Layout", bound=Exact | Nystrom)


def fit_to_budget(job: Job) -> tuple[Job, Exact | Nystrom]:
    """Spend the budget on landmarks, then subclasses, then threads, so threads change no result."""

    def with_subclasses(most: int) -> Job:
        return replace(job, n_threads=1, settings=replace(job.settings, most_subclasses=most))

    def largest(jobs: Iterable[Job]) -> Job:
        return next(job for job in jobs if layout.bytes(job) <= job.settings.max_memory)

    layout = _choose_layout(with_subclasses(1))
    serial = largest(map(with_subclasses, range(job.settings.most_subclasses, 0, -1)))
    return largest(replace(serial, n_threads=n) for n in range(job.n_threads, 0, -1)), layout


def _choose_layout(job: Job) -> Exact | Nystrom:
    settings, n = job.settings, job.n_rows
    if settings.n_neighbors is not None:
        return _first_that_fits(job, _neighbourly_layouts(job))
    landmarks = settings.n_landmarks or _automatic_landmarks(n)
    exact = (
        [Exact(rows) for rows in _tuning_sizes(n, n // 4)]
        if settings.criterion is None
        else [Exact(n)]
    )
    # With every row a landmark the two solvers give one answer, and the exact one is cheaper.
    if settings.solver == "exact" or (settings.n_landmarks or 0) >= n:
        return _first_that_fits(job, exact)
    is_open = settings.solver is None and settings.n_landmarks is None
    layouts: list[Exact | Nystrom] = (
        [*exact] if landmarks >= n or (is_open and n <= _MOST_EXACT_ROWS) else []
    )
    return _first_that_fits(
        job, [*layouts, *_nystrom_layouts(job, min(landmarks, n - 1), float32=True)]
    )


def in_float64(job: Job) -> Nystrom:
    """For a kernel too smooth for float32. Having few directions, it needs few landmarks."""
    landmarks = job.settings.n_landmarks or _DIRECT_LANDMARKS
    return _first_that_fits(job, _nystrom_layouts(job, landmarks, float32=False))


def _first_that_fits(job: Job, layouts: Iterable[Layout]) -> Layout:
    needs = []
    for layout in layouts:
        needs.append(layout.bytes(job))
        if needs[-1] <= job.settings.max_memory:
            return layout
    raise MemoryBudgetError(
        f"Fitting {job.n_rows:,} rows of {job.n_features:,} features in {job.n_classes:,} classes "
        "needs about "
        f"{format_size(min(needs))}, but max_memory is {format_size(job.settings.max_memory)}. "
        + _advice(job.settings)
    )


def _advice(settings: Settings) -> str:
    if settings.kernel == "precomputed":
        return (
            "Raise max_memory, or pass the features and a kernel so that solver='nystrom' can run."
        )
    if settings.solver == "exact":
        return "Raise max_memory, or use solver='auto' or 'nystrom'."
    if settings.n_landmarks is not None:
        return "Raise max_memory, or lower n_landmarks."
    return "Raise max_memory."


def _nystrom_layouts(job: Job, landmarks: int, *, float32: bool) -> Iterator[Nystrom]:
    while True:
        for tuning_rows in _tuning_sizes(job.n_rows, min(landmarks, job.n_rows // 4)):
            yield from _ways_to_solve(job, tuning_rows, landmarks, float32)
        if job.settings.n_landmarks is not None or landmarks <= _LEAST_LANDMARKS:
            return
        landmarks = max(int(landmarks * 0.8), _LEAST_LANDMARKS)


def _neighbourly_layouts(job: Job) -> Iterator[Neighbourly]:
    settings, n = job.settings, job.n_rows
    is_fixed = settings.solver == "exact" or settings.n_landmarks is not None
    m = n if settings.solver == "exact" else min(settings.n_landmarks or _DIRECT_LANDMARKS, n)
    while True:
        is_whole = m == n and settings.criterion is not None
        for tuning_rows in [n] if is_whole else _tuning_sizes(n, min(m, n // 4)):
            yield Neighbourly(tuning_rows, m, min(2048, max(2**22 // job.n_features, 16)))
        if is_fixed or m <= _LEAST_LANDMARKS:
            return
        m = max(int(m * 0.8), _LEAST_LANDMARKS)


def _automatic_landmarks(n_rows: int) -> int:
    """About 40√n, while the kernel blocks can be kept; beyond that, what one pass can afford."""
    wanted = min(40 * math.sqrt(n_rows), _MOST_KEPT_BYTES / (4 * n_rows), _MOST_LANDMARKS)
    return max(int(round(wanted, -2)), _DIRECT_LANDMARKS)


def _tuning_sizes(n_rows: int, wanted: int) -> Iterator[int]:
    least, usual, most = _TUNING_ROWS
    rows = min(max(wanted, usual), most, n_rows)
    yield rows
    while rows > least:
        rows = max(int(rows * 0.7), least)
        yield rows


def _ways_to_solve(job: Job, tuning_rows: int, m: int, float32: bool) -> Iterator[Nystrom]:
    by_width = max(2**22 // job.n_features, 16)
    if m <= _DIRECT_LANDMARKS or job.n_rows * m * m <= _CHEAP_DIRECT_PASS:
        yield from (Nystrom(tuning_rows, m, min(rows, by_width)) for rows in (8192, 2048, 256))
    if m > _DIRECT_LANDMARKS or job.settings.n_landmarks is not None:
        kept = Nystrom(tuning_rows, m, min(1024, by_width), True, float32, keep_blocks=True)
        yield kept
        # Recomputing the kernel at every step is many times slower, so only on request.
        if job.settings.n_landmarks is not None:
            yield replace(kept, keep_blocks=False)


def _exact_bytes(job: Job, n_rows: int, tuning_rows: int) -> float:
    n_rows, tuning_rows = (
        min(max(n, 2 * job.n_classes), job.n_rows) for n in (n_rows, tuning_rows)
    )
    is_default, threads = job.settings.criterion is None, job.n_threads
    learns = is_default or job.settings.feature_scaling == "learned"

    def matrices(rows: int, cached: int) -> float:
        return (
            8
            * rows**2
            * (
                cached + 1.5 * threads
                if rows <= FEW_ROWS
                else 2.3 + 2 * learns * (rows == tuning_rows)
            )
        )

    squares = matrices(n_rows, 8 if learns else 1)
    if job.settings.criterion == "cv":
        squares += 8 * min(n_rows, _TUNING_ROWS[1]) ** 2 * (1 + 3 * threads)
    if is_default:
        squares = max(squares, matrices(tuning_rows, 15))
    segments = job.n_outputs * (1 if job.settings.n_subclasses is not None else 2.2)
    columns = (20 if learns else 6) * job.n_features + (24 if is_default else 12) * segments
    return squares + 8 * n_rows * columns + 2**21
