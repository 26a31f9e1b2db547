"""Views: the per-feature maps through which a kernel sees the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ksda.arrays import Floats, Indices, Mask

# Squares of squares of anything outside this range leave float64.
_LARGEST_SPREAD = 1e70


@dataclass(frozen=True, eq=False)
class View:
    """z = scale · soften(x − centre), where soften(u) = knee · asinh(u / knee).

    Softening leaves values well inside the knee alone and grows like a logarithm beyond it, so
    that a heavy tail or a wild value cannot dominate the distances.
    """

    name: str
    centre: Floats
    scale: Floats
    knee: Floats | None = None

    def __call__(self, X: Floats) -> Floats:
        points = self.soften(X)
        points *= self.scale
        return points

    def soften(self, X: Floats) -> Floats:
        points = np.subtract(X, self.centre, dtype=np.float64, order="C")
        if self.knee is not None:
            points /= self.knee
            np.arcsinh(points, out=points)
            points *= self.knee
        return np.asarray(points)

    def noticing_constants(self) -> Self:
        """Treat the features that this view ignores like a typical one of the others."""
        used = self.scale != 0
        if used.all():
            return self
        knee = None if self.knee is None else np.where(used, self.knee, np.median(self.knee[used]))
        return replace(
            self, scale=np.where(used, self.scale, np.median(self.scale[used])), knee=knee
        )

    def restricted(self, columns: Indices) -> Self:
        knee = None if self.knee is None else self.knee[columns]
        return replace(self, centre=self.centre[columns], scale=self.scale[columns], knee=knee)

    def rescaled(self, factors: Floats | float, name: str | None = None) -> Self:
        return replace(self, name=name or self.name, scale=self.scale * factors)


class Viewer:
    """Some rows under any view. Views that differ only in scale share the costly softening."""

    def __init__(self, X: Floats) -> None:
        self._X = X
        self._softened: list[tuple[View, Floats]] = []

    def __call__(self, view: View) -> Floats:
        if view.knee is None:
            return view(self._X)
        for seen, softened in self._softened:
            if seen.knee is view.knee and seen.centre is view.centre:
                return softened * view.scale
        self._softened.append((view, view.soften(self._X)))
        return self(view)


class Columns:
    """Order statistics of each feature, and the views that they define.

    Every view is centred on a value that occurs in the data. That keeps distances between
    integer rows exact, and a large offset from costing precision.
    """

    def __init__(self, X: Floats) -> None:
        self._sorted = np.sort(X.T.copy(), axis=1)
        self._centre = self._sorted[:, len(X) // 2].copy()
        self._range = self._sorted[:, -1] - self._sorted[:, 0]
        # A spread of a few roundings is a constant that was computed in different ways.
        self.varies: Mask = self._range > 4 * np.finfo(float).eps * np.abs(self._centre)
        self._check_range()

    def untouched(self) -> View:
        return View("none", np.zeros_like(self._centre), np.ones_like(self._centre))

    def centred(self) -> View:
        return View("none", self._centre, np.ones_like(self._centre))

    def standard(self) -> View:
        spread = (self._sorted - self._centre[:, None]).std(axis=1)
        return View("standard", self._centre, self._inverse(spread))

    def robust(self) -> View:
        """Soften from about one robust standard deviation, then standardise."""
        deviations = self._deviations
        n_rows = deviations.shape[1]
        # The median of the non-zero deviations: most of a sparse feature's are zero.
        middle = np.minimum(n_rows - (np.count_nonzero(deviations, axis=1) + 1) // 2, n_rows - 1)
        knee = np.where(self.varies, 1.5 * deviations[np.arange(len(middle)), middle], 1.0)
        view = View("robust", self._centre, np.ones_like(knee), knee)
        return view.rescaled(self._inverse(view(self._sorted.T).std(axis=0)))

    def ranged(self) -> View:
        """Give each feature the same range. Rarely active features stay quiet."""
        return self._comparable("range", self._inverse(self._trimmed_range))

    def original(self) -> View:
        """Keep the features' own units, as suits pixels and spectra."""
        return self._comparable("original", self.varies.astype(float))

    @cached_property
    def _deviations(self) -> Floats:
        return np.sort(np.abs(self._sorted - self._centre[:, None]), axis=1)

    @cached_property
    def _trimmed_range(self) -> Floats:
        n_rows = self._sorted.shape[1]
        trim = min(1 + n_rows // 200, (n_rows - 1) // 4)
        trimmed = self._sorted[:, -1 - trim] - self._sorted[:, trim]
        return np.where(self.varies, np.where(trimmed > 0, trimmed, self._range), 1.0)

    @cached_property
    def _wild_only(self) -> tuple[View, Floats]:
        """A view that softens only wild values, and the features' variances in it."""
        view = View("", self._centre, np.ones_like(self._centre), 3 * self._trimmed_range)
        return view, view(self._sorted.T).var(axis=0)

    def _comparable(self, name: str, scale: Floats) -> View:
        """Bring the mean variance to 1, as in a standardised view."""
        view, variances = self._wild_only
        return view.rescaled(scale / np.mean((variances * scale * scale)[self.varies]) ** 0.5, name)

    def _inverse(self, spread: Floats) -> Floats:
        return np.where(self.varies, 1 / np.where(self.varies, spread, 1.0), 0.0)

    def _check_range(self) -> None:
        if not self.varies.any():
            raise ValueError(
                "All rows of X are equal, so nothing separates the classes. "
                "At least one feature must vary."
            )
        widest = int(np.argmax(self._range))
        if not 1 / _LARGEST_SPREAD < self._range[widest] < _LARGEST_SPREAD:
            raise ValueError(
                f"Column {widest} of X spans {self._range[widest]:.3g}, too extreme to square. "
                "Rescale X, or remove the value if it stands for a missing one."
            )
        self.varies &= self._range > _LARGEST_SPREAD**-2
