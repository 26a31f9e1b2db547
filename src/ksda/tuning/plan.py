"""The outcome of tuning: what to fit on all rows, and a record of what was tried."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda.solvers.members import Member
from ksda.subclasses import Ordering, Partition
from ksda.tuning.bandwidth import Bandwidth
from ksda.views import View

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

    def add_bandwidth(self, bandwidth: Bandwidth, view: View, partitions: list[Partition]) -> None:
        for sigma, values in bandwidth.tried.items():
            member = Member(view, bandwidth.kernel.with_sigma(sigma), np.nan)
            for partition, value in zip(partitions, values, strict=True):
                self._add("criterion", member, n_subclasses=partition.counts.max(), criterion=value)

    def add_members(self, losses: dict[Member, float]) -> None:
        for member, loss in losses.items():
            self._add("ridge", member, held_out_loss=loss, member=member)

    def add_partition(self, leader: Member, partition: Partition, loss: float) -> None:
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
        kernel = member.kernel
        self._rows.append(
            {
                "stage": stage,
                "kernel": "callable" if callable(kernel.family) else kernel.family,
                "feature_scaling": member.view.name,
                "sigma": kernel.sigma if kernel.is_radial else np.nan,
                "alpha": member.alpha,
                **results,
            }
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """`weights` lists the members, the leading one first. `subclasses` is None if still open."""

    weights: dict[Member, float]
    novelty_view: View
    record: Record
    subclasses: tuple[Ordering, Partition] | None = None

    @property
    def leader(self) -> Member:
        return next(iter(self.weights))

    def trimmed(self, most_members: int) -> "Plan":
        """A cheaper plan. Learned scales cost a fit for each fold, so must hold half the weight."""
        worth_it = [(m, w) for m, w in self.weights.items() if not m.blind_views or w >= 0.5]
        kept = worth_it[:most_members]
        total = sum(weight for _, weight in kept)
        return replace(self, weights={member: weight / total for member, weight in kept})

    def results(self) -> dict[str, NDArray[Any]]:
        return self.record.columns(self.weights)
