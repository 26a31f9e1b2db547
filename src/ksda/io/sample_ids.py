"""Matching the IDs of samples that two programs have written differently.

One may change an ID's case or punctuation, or add a file's suffix. It may also set the ID inside a
longer name, such as K01 in "LFQ intensity K01". Names with the same text around their IDs form a
*family*.

`rows_for` matches IDs that are only respelled. `families_of` finds known IDs inside longer names,
as whole words, and groups those names by the words around the IDs. `family_with` does without known
IDs, and takes them from the names that hold some text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ksda._utils.arrays import Indices, Texts
from ksda.data import cells
from ksda.data.names import FILE_SUFFIX

_WORD = re.compile(r"[^\W_]+")
_LONGEST_NAME = 400
_PUNCTUATION = " \t_.,:;-/\\|"
# A run's number or well may differ from name to name within one family. Each pattern says which
# words may differ so: any with a digit, only those like 12 or A3, or none. They are tried in turn,
# and the first under which no family has an ID twice is used.
_VARYING = tuple(map(re.compile, (r"\D*\d.*", r"[a-z]?\d+", r"")))

Words = tuple[str, ...]


class Family(NamedTuple):
    text: str  # what its names share, as --columns takes it. It may be empty.
    samples: dict[int, str]  # the IDs, by the place of each name


class _Find(NamedTuple):
    """An ID that was found in the name at some place, and the text on either side of it."""

    place: int
    sample: str
    before: str
    after: str


def rows_for(wanted: Texts, ids: Texts) -> Indices:
    """Each wanted ID's row among the `ids`, or −1.

    Exact matches come first. The rest match in another spelling, such as k_01.raw for K-01, if just
    one ID on each side has that spelling.
    """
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
    """What to look for by each ID. A sheet may list files, whose folder and suffix may change."""
    return {text: _stem(text) for text in ids if text}


def _without_folder(text: str) -> str:
    return text[max(text.rfind("/"), text.rfind("\\")) + 1 :]


def _stem(text: str) -> str:
    return FILE_SUFFIX.sub("", _without_folder(text))


def _respelled(text: str) -> str:
    """One spelling for all that programs make of an ID.

    R writes 1-a as X1.a, and Excel drops leading zeros.
    """
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]+", ".", text.casefold()), count=1)


def families_of(
    names: Sequence[str], ids: dict[str, str], *, may_repeat: bool = False
) -> list[Family]:
    """The families that hold at least half of the IDs, or of the names if those are fewer.

    `ids` holds the text to look for by each ID. With `may_repeat`, several names of one family may
    hold the same ID, as the files of a subject's replicates do.
    """
    finds = list(_finds(names, ids))
    groups = [group for group in _grouped(finds, may_repeat) if len(group) > 1]
    # Names such as case_K01 and control_K02 differ in their text, but never share a sample.
    owners = Counter(sample for group in groups for sample in {find.sample for find in group})
    if max(owners.values(), default=0) == 1:
        groups = [[find for group in groups for find in group]]
    needed = max(min(len(ids), len(names)) / 2, 2)
    groups = [group for group in groups if len({find.sample for find in group}) >= needed]
    unclaimed = sorted(set(range(len(names))) - {find.place for find in finds})
    return [_family(group, {place: names[place] for place in unclaimed}) for group in groups]


def family_with(text: str, names: Sequence[str]) -> Family:
    """The names that hold this text and something more, which is taken as the ID.

    "Intensity" is also in "LFQ intensity K01". Such names are left out, since they repeat the IDs
    of the others with the same further words.
    """
    pattern = re.compile(re.escape(text.strip()), re.I)
    rests = {p: pattern.split(name, 1) for p, name in enumerate(names) if pattern.search(name)}
    rests = {p: [part.strip(_PUNCTUATION) for part in parts] for p, parts in rests.items()}
    samples = {p: " ".join(filter(None, parts)) for p, parts in rests.items() if any(parts)}
    words = {place: _words(sample) for place, sample in samples.items()}
    known = set(words.values())
    # For each name, the words that are left around another name's ID.
    shapes = {
        place: {(own[:i], own[j:]) for i, j in _runs(own, known.__contains__) if j - i < len(own)}
        for place, own in words.items()
    }
    counts = Counter(shape for own in shapes.values() for shape in own)
    n_shortest = sum(not own for own in shapes.values())
    # Words that nearly every ID has around it make another family. K1_2 beside K1 does not.
    further = {shape for shape, count in counts.items() if count >= 0.75 * n_shortest}
    return Family(text, {p: sample for p, sample in samples.items() if not shapes[p] & further})


def _words(name: str) -> Words:
    return tuple(word.casefold() for word in _WORD.findall(name[:_LONGEST_NAME]))


def _runs(words: Words, is_wanted: Callable[[Words], bool]) -> list[tuple[int, int]]:
    """The start and stop of each wanted run of consecutive words."""
    spans = ((i, j) for i in range(len(words)) for j in range(i + 1, len(words) + 1))
    return [(i, j) for i, j in spans if is_wanted(words[i:j])]


def _finds(names: Sequence[str], ids: dict[str, str]) -> Iterator[_Find]:
    """The one known ID in each name that has one.

    An ID must be whole words of the name. If one ID lies within another, as K1 does in K1_2, the
    longer is taken. A name that holds two separate IDs is no match.
    """
    counts = Counter(map(_words, ids.values()))
    known = {words: sample for sample, text in ids.items() if counts[words := _words(text)] == 1}
    firsts = {words[0] for words in known if words}
    for place, name in enumerate(names):
        words = _words(name)
        if len(name) > _LONGEST_NAME or firsts.isdisjoint(words):
            continue
        runs = _runs(words, known.__contains__)
        outer = [(i, j) for i, j in runs if sum(a <= i and j <= b for a, b in runs) == 1]
        if len({words[i:j] for i, j in outer}) == 1:  # a folder may repeat its file's ID
            (i, j), spans = outer[-1], [match.span() for match in _WORD.finditer(name)]
            yield _Find(place, known[words[i:j]], name[: spans[i][0]], name[spans[j - 1][1] :])


def _grouped(finds: list[_Find], may_repeat: bool) -> Collection[list[_Find]]:
    """The finds, grouped by the words before and after their IDs.

    Words that `_VARYING` lets differ are replaced by #, so run_1_K01 and run_2_K02 fall together.
    """
    for varying in _VARYING:
        groups = defaultdict(list)
        for find in finds:
            # A folder may be named by the start of an ID, as in Ann/Ann_2.raw, so that varies too.
            own, sides = _words(find.sample)[:1], map(_words, (find.before, find.after))
            shape = [
                tuple("#" if varying.fullmatch(w) or w in own else w for w in s) for s in sides
            ]
            groups[tuple(shape)].append(find)
        if may_repeat or all(len({f.sample for f in g}) == len(g) for g in groups.values()):
            break
    return groups.values()


def _family(group: list[_Find], unclaimed: dict[int, str]) -> Family:
    """A group of finds as a family, whose text is the longer of their shared start and end.

    It also takes the `unclaimed` names that start and end alike. Those are samples whose IDs were
    not among the ones looked for.
    """
    start = _shared_start([find.before for find in group])
    end = _shared_start([find.after[::-1] for find in group])[::-1]
    samples = {find.place: find.sample for find in group}
    text = max(start, end, key=len)
    for place, name in unclaimed.items() if _WORD.search(text) else ():
        if name.startswith(start) and name.endswith(end) and len(name) > len(start + end):
            samples[place] = name[len(start) : len(name) - len(end)]
    bare = text.strip(_PUNCTUATION)
    return Family(text if bare.isdecimal() else bare, dict(sorted(samples.items())))


def _shared_start(texts: list[str]) -> str:
    """The start that the texts share, in whole words, so that two dates share no digits."""
    pieces = zip(*(re.split(r"([\W_])", text) for text in texts), strict=False)
    return "".join(own[0] for own in takewhile(lambda own: len(set(own)) == 1, pieces))
