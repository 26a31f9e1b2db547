"""Giving a rare class enough weight to be ranked well.

With a 1% minority the squared error is decided in the far tail, and the scores of all other rows
are mostly noise: the AUC is 0.90 where LDA's is 0.98. Weights move the fit to where the classes
overlap. The priors then give the probabilities the true frequencies back.
"""

from dataclasses import replace

import numpy as np

from ksda._utils.settings import Settings
from ksda.data.blocks import LabelledRows, LocalRows

_RARE_SHARE = 0.05
_RARE_ROWS = range(5, 201)  # fewer are too few to lean on, and more need no help
# Of the classes' ratio. Full balance ranks no better, and costs more accuracy.
_POWER = 0.7


def with_rare_class_raised(rows: LabelledRows, settings: Settings) -> tuple[LabelledRows, Settings]:
    """Only for two classes, and only if the caller has set neither weights nor a kernel."""
    sizes, source = rows.class_sizes, rows.source
    if not (settings.is_open and rows.weights is None and isinstance(source, LocalRows)):
        return rows, settings
    if (
        len(sizes) > 2
        or int(sizes.min()) not in _RARE_ROWS
        or sizes.min() >= _RARE_SHARE * sizes.sum()
    ):
        return rows, settings
    is_own = source.whole.y == rows.classes[sizes.argmin()]
    weights = np.where(is_own, (sizes.max() / sizes.min()) ** _POWER, 1.0)
    priors = sizes / sizes.sum() if settings.priors is None else settings.priors
    return replace(rows, weights=weights / weights.mean()), replace(settings, priors=priors)
