"""A figure before it is drawn."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from ksda.study.plots.style import MOST_IN_LEGEND
from ksda.study.report.dots import Dots
from ksda.study.results import Results

_RED = "#9a3b00"


class Picture(NamedTuple):
    """A figure with its words. `paint` draws on an `ax`, and `aspect` is height over width.

    A wide figure could not be read on a phone, so `narrow` may give a `paint` and an `aspect` for
    a second drawing of it.
    """

    name: str
    title: str
    caption: str
    paint: Callable[..., object]
    aspect: float = 0.85
    is_wide: bool = False
    narrow: tuple[Callable[..., object], float] | None = None
    dots: Dots | None = None


def has_many_classes(results: Results) -> bool:
    return len(results.answers.classes) > MOST_IN_LEGEND


def with_warning(picture: Picture, warning: str) -> Picture:
    """Put the warning in the figure itself too, since it may be copied without its caption."""
    if not warning:
        return picture

    def warned(paint: Callable[..., object], *, ax: Axes) -> None:
        ax.figure.suptitle(warning.replace("$", r"\$"), fontsize="medium", color=_RED, wrap=True)
        paint(ax=ax)

    narrow = picture.narrow and (partial(warned, picture.narrow[0]), picture.narrow[1])
    caption = f"{warning} {picture.caption}"
    return picture._replace(caption=caption, paint=partial(warned, picture.paint), narrow=narrow)
