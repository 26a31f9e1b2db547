"""Matching sample IDs that two programs have spelled differently."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Indices
from ksda.inputs import cells
from ksda.inputs.families import families_of

_FILE_SUFFIX = re.compile(
    r"\.([bs]am|cram|f(ast)?q|cel|idat|fcs|mzx?ml|cdf|raw|wiff2?|d|dia|spc|spa|j?dx|jcm|wdf|dpt|asc|"
    r"prn|xy|dat|txt|[ct]sv|wav|flac|png|jpe?g|tiff?|bmp|gif|webp|p[gp]m)(\.gz)?$",
    re.I,
)

Texts = NDArray[Any]


def rows_for(wanted: Texts, ids: Texts) -> Indices:
    """Each wanted ID's row, or −1. Another spelling counts if only one on each side has it."""
    spare = {text: row for row, text in enumerate(ids) if text}
    found = {text: spare.pop(text) for text in set(wanted) & spare.keys()}
    # The suffix is tried as part of the ID first, since S1.d may be R's spelling of S1-d.
    for shorten in (_without_folder, _stem):
        unmatched = set(wanted) - found.keys() - {""} if spare else set()
        ours = {text: _respelled(shorten(text)) for text in unmatched}
        theirs = {text: _respelled(shorten(text)) for text in spare if ours}
        counts = Counter([*ours.values(), *theirs.values()])
        loose = {spelling: text for text, spelling in theirs.items() if counts[spelling] == 2}
        found |= {text: spare.pop(loose[own]) for text, own in ours.items() if own in loose}
    return np.array([found.get(text, -1) for text in wanted], np.intp)


def rows_within(wanted: Texts, ids: Texts) -> Indices:
    """The same where one side has further text around each ID, as K01_raman.0 has around K01.

    A number may be found in a name by chance, so it must then be all of a file's name but a suffix.
    """
    ours, theirs = (list(dict.fromkeys(filter(None, side))) for side in (wanted, ids))
    if are_numerals(ids):
        return rows_for(np.array([re.sub(r"\.\d+$", "", text) for text in wanted], object), ids)
    found: dict[str, str] = {}
    if len(families := families_of(ours, stems(theirs), may_repeat=True)) == 1:
        found = {ours[place]: sample for place, sample in families[0].samples.items()}
    elif not are_numerals(wanted) and len(families := families_of(theirs, stems(ours))) == 1:
        found = {sample: theirs[place] for place, sample in families[0].samples.items()}
    rows = {text: row for row, text in enumerate(ids) if text}
    return np.array([rows.get(found.get(text, ""), -1) for text in wanted], np.intp)


def are_numerals(texts: Texts) -> bool:
    return all(map(cells.is_number, filter(None, texts[:50])))


def stems(ids: Iterable[str]) -> dict[str, str]:
    return {text: _stem(text) for text in ids if text}


def _without_folder(text: str) -> str:
    return text[max(text.rfind("/"), text.rfind("\\")) + 1 :]


def _stem(text: str) -> str:
    return _FILE_SUFFIX.sub("", _without_folder(text))


def _respelled(text: str) -> str:
    """R writes 1-a as X1.a, and Excel drops leading zeros."""
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]+", ".", text.casefold()), count=1)
