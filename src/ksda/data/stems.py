"""The parts of an ID that could name a subject, as P01 does in P01_rep2.

An ID is cut into words in a few ways, and each run of words whose values repeat is a *stem*. This
file only proposes stems. Whether one names subjects is for the data to show, in subjects.py.
"""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices, Texts
from ksda.data.names import FILE_SUFFIX, Name

# Words end at punctuation. They may also end where digits begin, or at a capital: S12a, annB.
_WORDS = re.compile(r"[^\W_]+"), re.compile(r"\d+|[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*")
_MOST_WORDS = 16  # a longer text is a remark or a hash
_MOST_VARYING = 6  # of the words that differ between IDs, counted from either end
_IDS_LOOKED_AT = 20
_MOST_ENDINGS = 0.6  # the share of all last digits that number replicates. A counter has them all.
_USUAL_SHAPE = (
    0.4  # the share of IDs that have the commonest number of words, unless they are hashes
)
_MOST_TIMES = 10  # or doses. If an ID has more days than that, each may be a specimen.
_MOSTLY_REPEATED = 0.8  # a share of the rows
_FEWEST_AT_AN_OCCASION = 3  # rows, on average, for an occasion's mean to be worth removing


class Stem(NamedTuple):
    """Each row's stem, as `texts` and as `codes`.

    `occasions` stands for the row's class, and for the rest of its ID if that repeats too. The stem
    `is_sure` if all that rest says which replicate or visit the row is.
    """

    texts: Texts
    codes: Indices
    occasions: Indices
    is_sure: bool
    place: int  # among the words that differ. An occasion's comes after all others.


def stems_of(ids: Texts, labels: Indices) -> Iterator[Stem]:
    """The runs of words that repeat. Several may divide the rows in the same way."""
    for words in _cuts([FILE_SUFFIX.sub("", text) for text in ids]):
        places = list(map(int, words.columns))
        codes = {place: pd.factorize(words[place].str.casefold())[0] for place in places}
        # A word that all classmates share, such as the class's own name, tells no subjects apart.
        varying = [place for place in places if _n_values(codes[place], labels) > _n_values(labels)]
        varying = sorted(varying[:_MOST_VARYING])
        occasions = {place for place in varying if _is_occasion(words, place)}
        for start, stop in combinations(range(len(varying) + 1), 2):
            own, rest = varying[start:stop], varying[:start] + varying[stop:]
            stems = combined(*(codes[place] for place in own))
            others = combined(labels, *(codes[place] for place in rest))
            has_occasions = _FEWEST_AT_AN_OCCASION * others.max() < len(ids)
            # Random codes share a word now and then. So a stem that only a few rows share counts
            # only if the rest of the ID has few values, as the number of a visit has.
            repeated = np.mean(np.bincount(stems)[stems] > 1)
            if not repeated or (repeated < _MOSTLY_REPEATED and not has_occasions):
                continue
            if occasions >= set(own) and stems.max() < _MOST_TIMES:  # a factor of the experiment
                continue
            texts = np.array(["_".join(filter(None, row)) for row in words[own].to_numpy()], object)
            is_sure = bool(rest) and occasions == set(rest)
            place = _MOST_VARYING if occasions.intersection(own) else start
            yield Stem(texts, stems, others if has_occasions else labels, is_sure, place)


def _cuts(ids: list[str]) -> Iterator[pd.DataFrame]:
    """Tables with a row for each ID and a column for each word, numbered in the words' order.

    IDs with different numbers of words are lined up at their starts, and then at their ends.
    """
    for pattern in _WORDS:
        rows = [pattern.findall(text)[:_MOST_WORDS] for text in ids]
        lengths = np.bincount(list(map(len, rows)))
        if lengths.argmax() == _MOST_WORDS or lengths.max() < _USUAL_SHAPE * len(ids):
            continue
        yield pd.DataFrame(rows, dtype=object).fillna("")
        width = len(lengths) - 1
        if lengths[-1] < len(ids) or width > _MOST_VARYING:
            from_the_end = pd.DataFrame([row[::-1] for row in rows], dtype=object).fillna("")
            yield from_the_end.set_axis(range(width)[::-1], axis=1)
    # With nothing to set them off, the last characters may still number the replicates: 1011, 1012.
    for length in (1, 2):
        endings = [text[-length:] for text in ids]
        are_few = len(set(endings)) <= min(_MOST_ENDINGS * 10**length, len(ids) / 4)
        if are_few and ids[0][-length - 1 :].isalnum():
            yield pd.DataFrame({0: [text[:-length] for text in ids], 1: endings}, dtype=object)
            return


def _is_occasion(words: pd.DataFrame, place: int) -> bool:
    """Whether the word is like rep2, day7 or 24h, or is the number in such a word."""
    some = words.iloc[:: len(words) // _IDS_LOOKED_AT + 1].reindex(
        columns=[place - 1, place, place + 1]
    )
    before, word, after = some.fillna("").to_numpy(object).T
    return any(all(map(Name.OCCASION.fits, each)) for each in (word, before + word, word + after))


def combined(first: Indices, *others: Indices) -> Indices:
    """Numbers from 0, which rows share if they agree in all of these."""
    codes = pd.factorize(first)[0]
    for other in others:
        codes = pd.factorize(codes * (other.max() + 1) + other)[0]
    return codes


def _n_values(*columns: Indices) -> int:
    return int(combined(*columns).max()) + 1
