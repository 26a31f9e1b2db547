"""The look that the plots share."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's colours for the colour-blind, less the yellow that fades on white. Seven colours
# against eight markers tell 56 classes apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_LONGEST_LABEL = 24


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def look(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)]}


def label(name: object) -> str:
    """Short, and safe from being read as mathematics."""
    text = " ".join(str(name).split())
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL - 9]}…{text[-8:]}"
    return text.replace("$", r"\$")


def prepared(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax
