"""The look that the plots share."""

from collections.abc import Iterable
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

# Okabe and Ito's colours for the colour-blind, less the yellow that fades on white; then four that
# lie furthest from those, with either kind of red-green blindness too. Eleven colours against ten
# markers tell 110 classes apart.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333"),
    *("#882200", "#99CC77", "#2233AA", "#0088FF"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
MOST_IN_LEGEND = 12
_LONGEST_LABEL, _END_KEPT = 24, 8  # in Latin letters


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def look(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)]}


def area(share: float) -> float:
    """Of a mark, relative to the style's own."""
    return share * float(rcParams["lines.markersize"]) ** 2


def label(name: object, longest: int = _LONGEST_LABEL) -> str:
    """Short, and safe from being read as mathematics."""
    text = "".join(filter(str.isprintable, " ".join(str(name).split())))
    widths = np.cumsum([1 + (east_asian_width(letter) in "WF") for letter in text])
    if len(text) and widths[-1] > longest:
        start, end = np.searchsorted(widths, [longest - _END_KEPT, widths[-1] - _END_KEPT])
        text = f"{text[:start]}…{text[end + 1 :]}"
    return text.replace("$", r"\$")


def labels(names: Iterable[object], longest: int = _LONGEST_LABEL) -> list[str]:
    """Numbered, if shortening has made two alike."""
    short = [label(name, longest) for name in names]
    is_clear = len(set(short)) == len(short)
    return short if is_clear else [f"{place + 1}. {text}" for place, text in enumerate(short)]


def prepared(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax
