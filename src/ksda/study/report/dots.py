"""The samples in the scores figure: which are drawn where, and what the page says of each."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.spatial import KDTree

from ksda._utils.arrays import Floats, Indices
from ksda.study.plots import embedding
from ksda.study.results import Results
from ksda.study.samples import IN_DOUBT, OUTLIER, ranked_samples, sample_names

_MOST_RINGED = 6
_LONGEST_NAME = 100  # letters. With the limit on dots, this bounds the page's size.
_REACHES = 0.4, 3.0  # the least and the most, as percentages of the figure's width


class Spot(NamedTuple):
    """The part of the figure that answers to a pointer for one sample.

    `across` and `down` are percentages of the figure, and `reach`, the radius, of its width.
    """

    across: float
    down: float
    reach: float
    name: str
    lines: list[str]
    is_ringed: bool


class Dots:
    """`points` holds every row of the results' data on the discriminant axes."""

    def __init__(self, results: Results, points: Floats, labels: Indices) -> None:
        self._results, self._labels, self._samples = results, labels, ranked_samples(results)
        self._positions = embedding.positions(points, labels)
        suspects = self._samples["flag"].isin([OUTLIER, IN_DOUBT])
        self.ringed = self._samples.index[suspects][:_MOST_RINGED].to_numpy()
        self.names = sample_names(results.data, self.ringed)
        is_drawn = embedding.is_drawn(labels, len(results.answers.classes))
        self._shown = np.union1d(np.flatnonzero(is_drawn), self.ringed)
        self.are_all_drawn = len(self._shown) == len(labels)

    def ring(self, ax: Axes) -> None:
        if len(self.ringed):
            embedding.name_rows(ax, self._positions[self.ringed], self.names)

    def spots(self, ax: Axes) -> list[Spot]:
        """Each reaches halfway to its nearest neighbour, so that a pointer finds the right one."""
        pixels, box = ax.transData.transform(self._positions[self._shown]), ax.figure.bbox
        across, down = 100 * pixels[:, 0] / box.width, 100 * (1 - pixels[:, 1] / box.height)
        gaps = np.asarray(KDTree(pixels).query(pixels, 2)[0])[:, 1]
        reaches = np.clip(50 * gaps / box.width, *_REACHES)
        names = map(_cut, sample_names(self._results.data, self._shown))
        is_ringed = np.isin(self._shown, self.ringed)
        spots = map(Spot, across, down, reaches, names, self._lines(), is_ringed)
        return sorted(spots, key=lambda spot: spot.is_ringed)  # the last lie on top

    def _lines(self) -> list[list[str]]:
        classes = list(map(_cut, self._results.answers.classes))
        # A single hold-out tests only some rows, and the others have no answer.
        answers = self._samples.astype({"true": str, "prediction": str}).reindex(self._shown)
        every = []
        for label, row in zip(self._labels[self._shown], answers.to_dict("records"), strict=True):
            lines = [f"Class: {classes[label]}"]
            if pd.isna(row["flag"]):
                lines.append("Not among the tested rows")
            elif not pd.isna(row["probability"]):
                lines.append(f"Probability of that class: {as_percent(row['probability'])}")
            if isinstance(row["flag"], str) and row["flag"]:
                taken = f": taken for {_cut(row['prediction'])}"
                lines.append(row["flag"].capitalize() + taken * (row["prediction"] != row["true"]))
            every.append(lines)
        return every


def as_percent(probability: float) -> str:
    """Never rounded to a certainty."""
    if 0 < probability < 0.001 or probability > 0.999:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.1%}"


def _cut(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 30]}…{text[-29:]}"
