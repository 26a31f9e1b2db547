"""Users' names, made short enough for a plot."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import east_asian_width

import numpy as np

_LONGEST, _END_KEPT = 24, 8  # in Latin letters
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


def label(name: object) -> str:
    return labels([name])[0]


def labels(names: Iterable[object], longest: int = _LONGEST) -> list[str]:
    """The names made short but still distinct, with "$" escaped so that it starts no formula."""
    texts = ["".join(filter(str.isprintable, " ".join(str(name).split()))) for name in names]
    short = texts
    if any(_width(text) > longest for text in texts):
        split = [tuple(_WORD.findall(text)) for text in texts]
        starts = Counter(words[:end] for words in set(split) for end in range(len(words) + 1))
        short = [_shortened(words, starts, longest) for words in split]
        if len(set(short)) < len(set(texts)):
            return labels(texts, longest + _END_KEPT)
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
    if _width(text) <= longest:
        return text
    forks = [place for place in places if starts[words[: place + 1]] < starts[words[:place]]]
    if not any(forks):  # no other name starts like it
        widths = np.cumsum(list(map(_width, text)))
        start, end = np.searchsorted(widths, [longest - _END_KEPT, widths[-1] - _END_KEPT])
        return f"{text[:start]}…{text[end + 1 :]}"
    kept = {forks.pop()}
    for place in [*reversed(forks), *places]:
        if _width(_only(words, kept | {place})) > longest:
            break
        kept.add(place)
    return _only(words, kept)


def _only(words: tuple[str, ...], kept: set[int]) -> str:
    text = "".join(word if place in kept else "…" for place, word in enumerate(words))
    return re.sub(f"…[…{_SPACERS}]*", "…", text)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in text)
