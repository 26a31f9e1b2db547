"""The look that the plots share."""

import math
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes

# Okabe and Ito's colours for the colour-blind, less the yellow that fades on white; then five that
# lie far from those, with either kind of red-green blindness too. Twelve colours against ten
# markers tell 120 classes apart.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333"),
    *("#882200", "#99CC77", "#2233AA", "#0088FF", "#7700FF"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
MOST_IN_LEGEND = len(COLOURS)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def look(index: int) -> dict[str, Any]:
    shift = index // math.lcm(len(COLOURS), len(MARKERS))  # where the pairs would repeat
    return {"color": colour(index), "marker": MARKERS[(index + shift) % len(MARKERS)]}


def area(share: float) -> float:
    """Of a mark, relative to the style's own."""
    return share * float(rcParams["lines.markersize"]) ** 2


def prepared(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax
