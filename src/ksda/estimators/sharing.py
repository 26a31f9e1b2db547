"""Putting several questions to a model about the same rows, at the cost of one.

Nearly all the time of `predict`, `predict_proba` and `novelty_score` goes into projecting the rows.
"""

import copy
import hashlib
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats
from ksda.core.projection import Projection
from ksda.estimators.kernel_base import KernelDiscriminant


def sharing_projections(model: Any) -> Any:
    """A copy of a kernel model that projects each block of rows only once.

    It keeps every projection that it has made, so take a new copy for each batch.
    """
    if not isinstance(model, KernelDiscriminant):
        return model

    def sharing(predictor: Any) -> Any:
        own = {each.name: getattr(predictor.projection, each.name) for each in fields(Projection)}
        return replace(predictor, projection=_Remembering(**own))

    twin = copy.copy(model)
    twin._predictor = sharing(model._predictor)
    twin._fallbacks = tuple(replace(f, predictor=sharing(f.predictor)) for f in model._fallbacks)
    return twin


@dataclass(eq=False)
class _Remembering(Projection):
    known: dict[bytes, Floats] = field(default_factory=dict)  # by the checksum of the rows

    def __call__(self, X: Floats) -> Floats:
        key = hashlib.sha256(np.ascontiguousarray(X).data).digest()
        if key not in self.known:
            self.known[key] = super().__call__(X)
        return self.known[key].copy()
