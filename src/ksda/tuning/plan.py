"""The outcome of tuning: what to fit on all rows, and a record of what was tried."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.settings import Settings
from ksda.representations.scalings import ColumnStatistics, Scaling
from ksda.solvers.base import Member
from ksda.subclasses.ordering import Partition
from ksda.subclasses.targets import Targets
from ksda.tuning import policy
from ksda.tuning.bandwidth import Bandwidth

_COLUMNS = {
    "stage": "",
    "kernel": "",
    "feature_scaling": "",
    "sigma": np.nan,
    "n_subclasses": np.nan,
    "alpha": np.nan,
    "criterion": np.nan,
    "held_out_loss": np.nan,
    "weight": np.nan,
}


class Record:
    """Rows for `tuning_results_`."""

    def __init__(self) -> None:
        self._rows: list[dict[str, Any]] = []

    def add_bandwidth(
        self, bandwidth: Bandwidth, scaling: Scaling, partitions: list[Partition]
    ) -> None:
        for sigma, values in bandwidth.tried.items():
            member = Member(scaling, bandwidth.kernel.with_sigma(sigma), np.nan)
            for partition, value in zip(partitions, values, strict=True):
                self._add("criterion", member, n_subclasses=partition.counts.max(), criterion=value)

    def add_members(self, losses: dict[Member, float], stage: str = "ridge") -> None:
        for member, loss in losses.items():
            self._add(stage, member, held_out_loss=loss, member=member)

    def add_partition(self, leader: Member, partition: Partition, loss: object) -> None:
        self._add("subclasses", leader, n_subclasses=partition.counts.max(), held_out_loss=loss)

    def columns(self, weights: dict[Member, float]) -> dict[str, NDArray[Any]]:
        rows = [
            {**row, "weight": weights.get(row["member"], 0.0)} if "member" in row else row
            for row in self._rows
        ]
        return {
            name: np.array([row.get(name, blank) for row in rows], dtype=type(blank))
            for name, blank in _COLUMNS.items()
        }

    def _add(self, stage: str, member: Member, /, **results: object) -> None:
        self._rows.append({"stage": stage, **_described(member), **results})


def _described(member: Member) -> dict[str, Any]:
    kernel = member.kernel
    return {
        "feature_scaling": member.representation.name + ", local" * bool(member.n_trees),
        "kernel": "callable" if callable(kernel.family) else kernel.family,
        "sigma": kernel.sigma if kernel.is_radial else np.nan,
        "alpha": member.alpha,
    }


@dataclass(frozen=True, eq=False)
class Plan:
    """`weights` lists the members, the leading one first.

    Unless `is_settled`, the weights come from a sample, and all the rows should revise them.
    `candidates` holds each member that was in the running with its loss, the best first.
    """

    weights: dict[Member, float]
    targets: Targets
    novelty_scaling: Scaling
    record: Record
    luck: float = policy.LUCK
    is_settled: bool = True
    candidates: dict[Member, float] = field(default_factory=dict)

    @property
    def leader(self) -> Member:
        return next(iter(self.weights))

    @property
    def frugal_leader(self) -> Member:
        """One that saw the labels is solved again for each fold, so it needs a clear lead."""
        costs = {
            member: loss / (1 - policy.CLEAR_GAIN * bool(member.blind))
            for member, loss in self.candidates.items()
        }
        return min(costs, key=costs.__getitem__, default=self.leader)


def member_columns(weights: dict[Member, float]) -> dict[str, NDArray[Any]]:
    """For `members_`."""
    rows = [{**_described(member), "weight": weight} for member, weight in weights.items()]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {"representation": columns.pop("feature_scaling"), **columns}


def fixed_scaling(columns: ColumnStatistics, settings: Settings) -> Scaling:
    """The scaling for any `feature_scaling` but "auto". Learned scales start from it."""
    if settings.feature_scaling == "standard":
        return columns.standard()
    if settings.feature_scaling == "learned":
        return columns.robust()
    # Centring changes nothing for our own kernels, but could for a user's.
    if callable(settings.kernel) or settings.kernel == "precomputed":
        return columns.untouched()
    return columns.centred()
