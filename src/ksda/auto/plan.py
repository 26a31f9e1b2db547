"""The outcome of tuning: what to fit on all rows, and a record of what was tried."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda.auto import policy
from ksda.auto.settings import Settings
from ksda.core.criteria.bandwidth import Bandwidth
from ksda.core.kernels.radial import RBF
from ksda.core.members import Member
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.subclasses.ordering import Partition
from ksda.core.subclasses.targets import Targets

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
        for kernel, values in bandwidth.tried.items():
            member = Member(scaling, kernel, np.nan)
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
