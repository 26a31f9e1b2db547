"""The look that the plots share."""

import math
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes

# The first seven are Okabe and Ito's colours for colour-blind readers, without their yellow, which
# fades on white. The other five stay distinct from those under both kinds of red-green blindness.
# Cycling twelve colours against ten markers gives 120 classes a look of their own.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333"),
    *("#882200", "#99CC77", "#2233AA", "#0088FF", "#7700FF"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
MOST_IN_LEGEND = len(COLOURS)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def look(index: int) -> dict[str, Any]:
    # The pairs of colour and marker would repeat after 60 classes, so the markers then move on.
    shift = index // math.lcm(len(COLOURS), len(MARKERS))
    return {"color": colour(index), "marker": MARKERS[(index + shift) % len(MARKERS)]}


def area(share: float) -> float:
    """The area for `scatter` of a mark that is this share of the style's usual one."""
    return share * float(rcParams["lines.markersize"]) ** 2


def prepared(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax
