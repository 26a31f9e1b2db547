"""Kernel nonparametric discriminant analysis."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from ksda._utils.arrays import KernelFunction
from ksda.estimators.kernel_base import KernelDiscriminant
from ksda.linear import kernel_nda


class KNDA(KernelDiscriminant):
    """Kernel nonparametric discriminant analysis: `NDA` in a kernel's feature space.

    The parameters and attributes are those of `KSDA`, with `n_neighbors` in place of
    `n_subclasses`: that many rows of each other class give a row its local mean.

    It uses one kernel, and keeps at most 100 axes unless `n_components` asks for more. Beyond
    2,000 rows it uses landmarks, and beyond 10,000 it learns from a sample.
    """

    _solvers = kernel_nda.SOLVERS

    def __init__(
        self,
        n_components: int | None = None,
        *,
        structure: str = "auto",
        sample_shape: Sequence[int] | None = None,
        effort: str = "normal",
        criterion: str = "auto",
        kernel: str | KernelFunction = "auto",
        sigma: float | str = "auto",
        alpha: float | str = "auto",
        n_neighbors: int = 5,
        feature_scaling: str = "auto",
        classifier: Any = "auto",
        priors: ArrayLike | Mapping[Any, float] | None = None,
        solver: str = "auto",
        n_landmarks: int | str = "auto",
        max_memory: int | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.structure = structure
        self.sample_shape = sample_shape
        self.effort = effort
        self.criterion = criterion
        self.kernel = kernel
        self.sigma = sigma
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.feature_scaling = feature_scaling
        self.classifier = classifier
        self.priors = priors
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
