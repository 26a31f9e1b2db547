"""One spectrum or recording, as its file gave it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ksda._utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Trace:
    """`values` is channels × readings, with NaN in any gap. NumPy takes a trace as that array.

    A spectrum has one channel, and an `axis` that rises or falls strictly. A recording's `axis`
    holds its rising times, if the file gave any. A sound has a `rate` instead, in hertz.
    """

    values: Floats
    kind: Literal["spectrum", "recording", "sound"] = "recording"
    axis: Floats | None = None
    unit: str = ""  # of the axis, such as "cm-1", "nm" or "s". Empty if the file does not say.
    rate: float | None = None
    channels: tuple[str, ...] = ()  # their names, if the file gave any
    name: str = ""  # its file or its ID, for messages
    quantity: str = ""  # such as "absorbance" or "transmittance", if a spectrum's file says

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype, copy=copy)
