"""Drawing a figure at a journal's size, and turning it into a file's bytes."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text

_MILLIMETRE = 1 / 25.4
_ONE_COLUMN, _TWO_COLUMNS = 85 * _MILLIMETRE, 174 * _MILLIMETRE
_JOURNAL: dict[Any, Any] = {
    "font.size": 7,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "savefig.bbox": "standard",
    "text.usetex": False,
    "pdf.fonttype": 42,  # text stays text, as publishers ask
    "svg.fonttype": "none",
    "svg.hashsalt": "ksda",  # the same study gives the same bytes
}


class Canvas:
    """Makes figures whose fonts cover the given texts, as far as this machine's fonts can."""

    def __init__(self, texts: Iterable[object]) -> None:
        families, self.undrawable = _fonts_for("".join(map(str, texts)))
        self._style: Any = _JOURNAL | {"font.family": ["sans-serif", *families]}
        if families:  # Matplotlib embeds many fonts for other scripts wrongly as TrueType
            self._style["pdf.fonttype"] = 3

    def draw(self, paint: Callable[..., object], aspect: float, *, is_wide: bool) -> Figure:
        width = _TWO_COLUMNS if is_wide else _ONE_COLUMN
        with rc_context(self._style), _quietly():
            figure = Figure((width, aspect * width), dpi=144, layout="constrained")
            paint(ax=figure.subplots())
            _legend_below(figure)
            for _ in range(2):  # the first layout changes the ticks, so a second is needed
                figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)  # or saving would redo the layout for each format
        return figure

    def encode(self, figure: Figure, kind: str) -> bytes:
        buffer, date = io.BytesIO(), "CreationDate" if kind == "pdf" else "Date"
        with rc_context(self._style), _quietly():
            figure.savefig(buffer, format=kind, metadata={date: None})
        return buffer.getvalue()


def render(draw: Callable[..., object], size: tuple[float, float], kind: str) -> bytes:
    """One plot in Matplotlib's own style, cropped to what it holds."""
    figure, buffer = Figure(size, dpi=130, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    with _quietly():
        figure.savefig(buffer, format=kind, bbox_inches="tight")
    return buffer.getvalue()


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout|Matplotlib currently")
        yield


def _legend_below(figure: Figure) -> None:
    """Move the legend below the plot, where it covers nothing, and grow the figure to fit it."""
    old = next((ax.get_legend() for ax in figure.axes if ax.get_legend()), None)
    if old is None:
        return
    for text in old.texts:
        _wrap(text, 0.85 * figure.bbox.width)
    handles: Any = old.legend_handles
    names, size = [text.get_text() for text in old.texts], old.texts[0].get_fontsize()
    widest = max(text.get_window_extent().width for text in old.texts) / figure.dpi
    old.remove()
    most = max(int(0.97 * figure.get_figwidth() / (widest + 2.8 * float(size) / 72)), 1)
    legend = figure.legend(
        handles,
        names,
        loc="outside lower center",
        ncols=math.ceil(len(names) / math.ceil(len(names) / most)),
        fontsize=size,
        frameon=False,
        handlelength=1.4,
        handletextpad=0.4,
        columnspacing=1,
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _wrap(text: Text, room: float) -> None:
    """Break the text's lines until it is no wider than `room`, which is in pixels."""
    lines = text.get_text().replace(r"\$", "$").split("\n")  # a break must not part an escape
    letters = max(map(len, lines))
    while (width := text.get_window_extent().width) > room and letters > 1:
        letters = max(int(letters * room / width), 1)
        wrapped = "\n".join(textwrap.fill(line, letters) for line in lines)
        text.set_text(wrapped.replace("$", r"\$"))


def _fonts_for(text: str) -> tuple[list[str], str]:
    """Installed fonts for the letters that the usual font lacks, and the letters that none has."""
    usual = font_manager.findfont(font_manager.FontProperties(family=["sans-serif"]))
    lacking = _lacking(usual, {letter for letter in text if letter.isprintable()})
    installed = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if (font.weight, font.style, font.stretch) == (400, "normal", "normal")
    }
    families = []
    for name in sorted(installed, key=lambda name: ("Sans" not in name, "Mono" in name, name)):
        if lacking and "LastResort" not in name.replace(" ", ""):  # that font draws only boxes
            rest = _lacking(installed[name], lacking)
            families += [name] * (rest != lacking)
            lacking = rest
    return families, "".join(sorted(lacking))


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
