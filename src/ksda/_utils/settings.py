"""What the user asked for, after validation. None always means "choose from the data"."""

from dataclasses import dataclass

from ksda._utils.arrays import Floats, Indices, KernelFunction

MOST_SUBCLASSES = 5  # the paper's


@dataclass(frozen=True, eq=False)
class Settings:
    criterion: str | None
    kernel: str | KernelFunction | None
    sigma: float | None
    alpha: float | None
    n_subclasses: Indices | None
    feature_scaling: str | None
    priors: Floats | None
    n_components: int | None
    solver: str | None
    n_landmarks: int | None
    max_memory: int
    structure: str | None
    sample_shape: tuple[int, ...] | None
    readings: range  # the features that a curve or an image would consist of
    is_quick: bool = False
    n_neighbors: int | None = None  # KNDA has them; the others do not
    most_subclasses: int = MOST_SUBCLASSES  # fewer where the budget has no room for them

    @property
    def is_open(self) -> bool:
        """Whether the user left the default free to represent rows as it likes."""
        return (self.criterion, self.kernel, self.sigma, self.feature_scaling) == (None,) * 4
