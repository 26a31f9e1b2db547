"""What tuning is given, and what it gives back.

`Settings` is what the user asked for, after validation. In it, None always means "choose from the
data". A `Job` adds the size of the data, from which the solver and the memory are planned. A `Plan`
is the outcome: what to fit on all the rows, with a `Record` of what was tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices
from ksda.auto import policy
from ksda.core.devices import Device
from ksda.core.kernel import RBF, Kernel, Precomputed
from ksda.core.members import Member
from ksda.core.representations.base import Block
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.streams import Source
from ksda.core.subclasses import MOST_SUBCLASSES, Partition, Targets


@dataclass(frozen=True, eq=False)
class Settings:
    """Each of `blocks` holds columns that could be a curve or an image, and what is known of them.

    Its structure is "auto" if that is to be found, and its shape flat if none was given.
    """

    criterion: str | None
    kernel: Kernel | None
    sigma: float | None
    alpha: float | None
    n_subclasses: Indices | None
    n_neighbors: int | None  # KNDA has them, and the others do not
    feature_scaling: str | None
    priors: Floats | None
    n_components: int | None
    solver: str | None
    n_landmarks: int | None
    max_memory: int
    device: Device
    blocks: tuple[Block, ...]
    is_quick: bool
    is_calibrated: bool  # whether the classifier is the default one

    @property
    def is_open(self) -> bool:
        """Whether the user left the default free to represent rows as it likes."""
        return (self.criterion, self.kernel, self.sigma, self.feature_scaling) == (None,) * 4

    @property
    def may_need_subclasses(self) -> bool:
        return not (self.is_open and self.is_calibrated and self.n_components is None)

    @property
    def may_show_modes(self) -> bool:
        """Whether any subclasses would serve only the picture, since the answers need none."""
        return self.n_subclasses is None and not self.may_need_subclasses

    @property
    def has_gram_matrix(self) -> bool:
        return self.kernel == Precomputed()


@dataclass(frozen=True)
class Job:
    source: Source
    settings: Settings
    n_threads: int
    is_table: bool  # as far as is known
    most_subclasses: int = MOST_SUBCLASSES  # fewer if the budget has no room for them

    @classmethod
    def of(cls, source: Source, settings: Settings, n_threads: int) -> Self:
        """Rows count as a table, unless the user has given them a structure or a shape."""
        is_table = all(
            block.structure == "table" or (block.structure == "auto" and len(block.shape) == 1)
            for block in settings.blocks
        )
        return cls(source, settings, n_threads, is_table)

    @property
    def n_rows(self) -> int:
        return self.source.shape[0]

    @property
    def n_features(self) -> int:
        return self.source.shape[1]

    @property
    def n_classes(self) -> int:
        return len(self.source.class_sizes)

    @property
    def has_small_classes(self) -> bool:
        return policy.has_small_classes(self.n_rows, self.n_classes)

    @property
    def suits_class_means(self) -> bool:
        """Whether they may stand in for the regression. A caller's settings rule them out."""
        settings = self.settings
        has_subclasses = settings.n_subclasses is not None and settings.n_subclasses.max() > 1
        is_set = settings.alpha or settings.solver or settings.is_quick or has_subclasses
        has_rows = self.has_small_classes and self.n_rows >= policy.ROWS_A_MEAN * self.n_classes
        return has_rows and not (is_set or settings.may_need_subclasses)

    @property
    def width(self) -> int:
        """The most features that a member can have."""
        return max(self.n_features, 0 if self.is_table else policy.MOST_FEATURES)

    @property
    def card_width(self) -> int:
        """The same before the structure is known, since a card is filled to its budget by then."""
        is_table = all(block.structure == "table" for block in self.settings.blocks)
        return max(self.n_features, 0 if is_table else policy.MOST_FEATURES)

    @property
    def n_outputs(self) -> int:
        """The most subclasses that a solve can have."""
        counts = self.settings.n_subclasses
        most = self.most_subclasses * self.n_classes if counts is None else counts.sum()
        return min(int(most), self.n_rows)

    def tuning_sizes(self, wanted: int) -> Iterator[int]:
        """Rows to tune on: as near to `wanted` as the policy allows, then fewer and fewer."""
        least, usual, most = policy.TUNING_ROWS
        if self.has_small_classes:
            usual = most  # a sample would leave too few rows of each to learn from
        yield (rows := min(max(wanted, usual), most, self.n_rows))
        while rows > least:
            yield (rows := max(int(rows * 0.7), least))

    def landmark_counts(self, first: int) -> Iterator[int]:
        """Fewer and fewer, unless the user has fixed their number."""
        least, settings = policy.LANDMARKS[0], self.settings
        yield first
        while first > least and settings.n_landmarks is None and settings.solver != "exact":
            yield (first := max(int(first * 0.8), least))

    def exact_bytes(self, n_rows: int, tuning_rows: int) -> float:
        """What it takes to tune on `tuning_rows`, and then to solve exactly on `n_rows`.

        The factors count the arrays that are alive at once. The tests check them against real fits.
        """
        n_rows, tuning_rows = (
            min(max(n, 2 * self.n_classes), self.n_rows) for n in (n_rows, tuning_rows)
        )
        settings, is_default = self.settings, self.settings.criterion is None
        learns = is_default or settings.feature_scaling == "learned"

        def matrices(rows: int, cached: int) -> float:
            if rows <= policy.FEW_ROWS:
                return rows**2 * (cached + 1.5 * self.n_threads)
            return rows**2 * (2.3 + 2 * learns * (rows == tuning_rows))

        is_on_card = settings.device.is_card and n_rows > policy.FEW_ROWS
        squares = matrices(tuning_rows if is_on_card else n_rows, 8 if learns else 1)
        if settings.criterion == "cv":
            squares += min(n_rows, policy.CV_ROWS) ** 2 * (1 + 3 * self.n_threads)
        if is_default:
            squares = max(squares, matrices(tuning_rows, 15))
        values = n_rows * self.width
        cached = (20 if self.is_table else 28) * learns * min(values, policy.FEW_VALUES)
        segments = self.n_outputs * (1 if settings.n_subclasses is not None else 2.2)
        scores = n_rows * (24 if is_default else 12) * segments
        return 8 * (squares + max(6 * values, cached) + scores) + 2**21


# --- The outcome of tuning ---


_TEXTS = ("stage", "kernel", "feature_scaling")
_NUMBERS = ("sigma", "n_subclasses", "alpha", "criterion", "held_out_loss", "weight")


class Record:
    """Rows for `tuning_results_`."""

    def __init__(self) -> None:
        self._rows: list[dict[str, Any]] = []

    def add(self, stage: str, member: Member, /, **results: object) -> None:
        self._rows.append({"stage": stage, **_described(member), **results})

    def add_members(self, losses: dict[Member, float], stage: str = "ridge") -> None:
        for member, loss in losses.items():
            self.add(stage, member, held_out_loss=loss, member=member)

    def add_partition(self, leader: Member, partition: Partition, loss: object) -> None:
        self.add("subclasses", leader, n_subclasses=partition.counts.max(), held_out_loss=loss)

    def columns(self, weights: dict[Member, float]) -> dict[str, NDArray[Any]]:
        rows = [
            {**row, "weight": weights.get(row["member"], 0.0)} if "member" in row else row
            for row in self._rows
        ]
        texts = {name: np.array([row[name] for row in rows]) for name in _TEXTS}
        return texts | {n: np.array([row.get(n, np.nan) for row in rows], float) for n in _NUMBERS}


def _described(member: Member) -> dict[str, Any]:
    return {
        "feature_scaling": member.scaling.name + member.solver.suffix,
        "kernel": member.kernel.name,
        "sigma": member.kernel.width or np.nan,
        "alpha": member.alpha,
    }


@dataclass(frozen=True, eq=False)
class Plan:
    """`weights` lists the chosen members, the leading one first.

    `candidates` holds each member that could have been chosen, with its loss, the best first. If
    they `were_screened` on a sample, the weights should be revised on all the rows.

    `without_blocks` holds other weights, by the names of the only blocks that their members need.
    """

    weights: dict[Member, float]
    targets: Targets
    novelty_scaling: Scaling
    record: Record
    candidates: dict[Member, float]
    were_screened: bool = False
    without_blocks: dict[tuple[str, ...], dict[Member, float]] = field(default_factory=dict)

    @property
    def leader(self) -> Member:
        return next(iter(self.weights))

    @property
    def best_for_its_cost(self) -> Member:
        """A cross-fitted member is solved again for each fold, so it must lead clearly."""
        losses = self.candidates
        return min(losses, key=lambda m: losses[m] / (1 - policy.CLEAR_GAIN * m.sees_labels))


def member_columns(weights: dict[Member, float]) -> dict[str, NDArray[Any]]:
    """For `members_`."""
    rows = [{**_described(member), "weight": weight} for member, weight in weights.items()]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    blocks = np.array([m.block.name if m.block and m.block.is_optional else "" for m in weights])
    return {"representation": columns.pop("feature_scaling"), **columns, "block": blocks}


def fixed_scaling(columns: ColumnStatistics, settings: Settings) -> Scaling:
    """The scaling for any `feature_scaling` but "auto". Learned scales start from it."""
    if settings.feature_scaling == "standard":
        return columns.standard()
    if settings.feature_scaling == "learned":
        return columns.robust()
    return columns.centred() if (settings.kernel or RBF()).may_centre else columns.untouched()
