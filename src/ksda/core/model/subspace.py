"""The discriminant subspace of one division into subclasses, with its calibrated classifier."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from ksda._utils.arrays import Floats, Indices
from ksda.core.calibration import CalibratedClassifier
from ksda.core.discriminant import Axes
from ksda.core.subclasses.ordering import Partition


@dataclass(frozen=True, eq=False)
class Subspace:
    """The `axes` turn the regression's scores into projections, and `centres` are the subclasses'.

    `division` is one of `Targets.divisions`. `subclasses`, `fitted` and `held_out` have a line for
    each row that the classifier was calibrated on.
    """

    division: Indices
    partition: Partition
    axes: Axes
    centres: Floats
    subclasses: Indices
    fitted: Floats
    held_out: Floats
    calibrated: CalibratedClassifier

    @property
    def labels(self) -> Indices:
        return self.partition.classes[self.subclasses]

    def held_out_results(self) -> tuple[Floats, Floats]:
        """Whether each row is classed correctly, and its log loss."""
        logs, labels = log_softmax(self.calibrated.logits(self.held_out), axis=1), self.labels
        return 1.0 * (logs.argmax(axis=1) == labels), -logs[np.arange(len(labels)), labels]
