"""What the user asked for, after validation. None always means "choose from the data"."""

from dataclasses import dataclass

from ksda._utils.arrays import Floats, Indices
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.plain import Precomputed
from ksda.core.representations.on_block import Block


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
    def has_gram_matrix(self) -> bool:
        return self.kernel == Precomputed()
