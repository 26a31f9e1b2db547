"""What all plots share: their look, their short names, and a journal's size and fonts.

Figures are made without pyplot, so that a report opens no window and changes none of the user's
settings. Only a public plot that is given no axes asks pyplot for them.
"""

import io
import math
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from rich.cells import cell_len

# --- The look ---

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
    """A class's colour and marker, as keywords for Matplotlib."""
    # The pairs of colour and marker would repeat after 60 classes, so the markers then move on.
    shift = index // math.lcm(len(COLOURS), len(MARKERS))
    return {"color": colour(index), "marker": MARKERS[(index + shift) % len(MARKERS)]}


def area(share: float) -> float:
    """The area for `scatter` of a mark that is this share of the style's usual one."""
    return share * float(rcParams["lines.markersize"]) ** 2


def unframed(ax: Axes | None) -> Axes:
    """These axes or new ones, without the frame's top and right side."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


# --- Users' names, made short enough for a plot ---

_LONGEST, _END_KEPT = 24, 8  # in Latin letters. An East Asian letter is as wide as two.
LONGEST_IN_LEGEND = 80  # for a legend below a report's figure, where names can wrap
_SPACERS = " _,("
# A letter that continues a word. A capital starts a new word, and an East Asian letter is a word.
_SMALL = r"[^\W\d_A-Z\u2e80-\uffff]"
# A number stays with the word that it counts, as in "grade 2", and a sign too, as in "CD4+".
_WORD = re.compile(
    rf"[{_SPACERS}]{{0,3}}(?:(?:"
    rf"[A-Z]{{0,4}}{_SMALL}{{0,8}}[ _-]?\d{{1,8}}(?:\.\d{{1,4}})?"
    rf"|[A-Z]?{_SMALL}{{1,13}}|[A-Z]{{1,13}}"
    r")[)+-]?|.)"
)


def short_name(name: object) -> str:
    """For a name that stands alone. Names that stand together must be shortened together."""
    return short_names([name])[0]


def short_names(names: Iterable[object], longest: int = _LONGEST) -> list[str]:
    """The names made short but still distinct, with "$" escaped so that it starts no formula.

    Names such as "carcinoma, grade 1" and "carcinoma, grade 2" often differ in one word only, so it
    is that word which stays. If two would still read alike, all are allowed to be longer.
    """
    texts = ["".join(filter(str.isprintable, " ".join(str(name).split()))) for name in names]
    short = texts
    if any(cell_len(text) > longest for text in texts):
        split = [tuple(_WORD.findall(text)) for text in texts]
        starts = Counter(words[:end] for words in set(split) for end in range(len(words) + 1))
        short = [_shortened(words, starts, longest) for words in split]
        if len(set(short)) < len(set(texts)):
            return short_names(texts, longest + _END_KEPT)
    seen: Counter[str] = Counter()
    marked = []
    # Names that differ only in spaces or unprintable characters are told apart by apostrophes.
    for text in short:
        marked.append(text.replace("$", r"\$") + "'" * seen[text])
        seen[text] += 1
    return marked


def _shortened(words: tuple[str, ...], starts: Counter[tuple[str, ...]], longest: int) -> str:
    """Keep the words at which this name first differs from others, then what fits of its start.

    `starts` counts the names that begin with each sequence of words.
    """
    text, places = "".join(words), range(len(words))
    if cell_len(text) <= longest:
        return text
    forks = [place for place in places if starts[words[: place + 1]] < starts[words[:place]]]
    if not any(forks):  # no other name starts like it
        widths = np.cumsum(list(map(cell_len, text)))
        start, end = np.searchsorted(widths, [longest - _END_KEPT, widths[-1] - _END_KEPT])
        return f"{text[:start]}…{text[end + 1 :]}"
    kept = {forks.pop()}
    for place in [*reversed(forks), *places]:
        if cell_len(_only(words, kept | {place})) > longest:
            break
        kept.add(place)
    return _only(words, kept)


def _only(words: tuple[str, ...], kept: set[int]) -> str:
    """With one ellipsis for each run of words that are dropped."""
    text = "".join(word if place in kept else "…" for place, word in enumerate(words))
    return re.sub(f"…[…{_SPACERS}]*", "…", text)


# --- Drawing a figure, and turning it into a file's bytes ---

_MILLIMETRE = 1 / 25.4
ONE_COLUMN, _TWO_COLUMNS = 85 * _MILLIMETRE, 174 * _MILLIMETRE
_RED = "#9a3b00"
_JOURNAL: dict[Any, Any] = {
    "font.size": 7,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1,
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

    def draw(
        self, paint: Callable[[Axes], object], aspect: float, *, is_wide: bool, warning: str = ""
    ) -> Figure:
        """One or two of a journal's columns wide. `aspect` is the height over the width.

        A warning goes in the figure itself, since that may be copied without its caption.
        """
        width = _TWO_COLUMNS if is_wide else ONE_COLUMN
        with rc_context(self._style), _quietly():
            figure = Figure((width, aspect * width), dpi=144, layout="constrained")
            if warning:
                figure.suptitle(warning.replace("$", r"\$"), size="medium", color=_RED, wrap=True)
            paint(unframed(figure.subplots()))
            _legend_below(figure)
            for _ in range(2):  # the first layout changes the ticks, so a second is needed
                figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)  # or saving would redo the layout for each format
        return figure

    def encode(self, figure: Figure, kind: str) -> bytes:
        """As "svg" or "pdf". It holds no date, so the same study gives the same bytes."""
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
    """Matplotlib warns of each letter that it lacks. An export does so once, with the remedy."""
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
    # As few rows as fit the width, where an entry's handle and gaps take 2.8 times the font's size.
    # The columns are then filled evenly.
    most = max(int(0.97 * figure.get_figwidth() / (widest + 2.8 * float(size) / 72)), 1)
    columns = math.ceil(len(names) / math.ceil(len(names) / most))
    legend = figure.legend(handles, names, loc="outside lower center", ncols=columns, fontsize=size)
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
    lacking, families = _lacking(usual, set(filter(str.isprintable, text))), []
    installed = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if (font.weight, font.style, font.stretch) == (400, "normal", "normal")
        and "LastResort" not in font.name.replace(" ", "")  # that font draws only boxes
    }
    # Fonts without serifs come first, since they match the usual one best.
    for name in sorted(installed, key=lambda name: ("Sans" not in name, "Mono" in name, name)):
        if lacking and (rest := _lacking(installed[name], lacking)) != lacking:
            families.append(name)
            lacking = rest
    return families, "".join(sorted(lacking))


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
