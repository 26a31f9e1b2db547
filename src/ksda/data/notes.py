"""What was decided while reading, as data that later steps can act on.

A note is put into words only where it is shown: on the terminal, in a warning or in the methods.
"""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple


class Wording(NamedTuple):
    """`text` may use the note's `count`, `names` and `value`. `flag` undoes or steers the decision.

    The text says what ksda did, in the past tense, since a methods paragraph quotes it.
    A minor decision cannot change a result, so neither the methods nor a prediction mention it.
    """

    text: str
    flag: str = ""
    is_minor: bool = False


_OF_READING = {
    # Where the table lies.
    "sheet": Wording("read the sheet {value!r}, of {count}", "--sheet"),
    "rows above": Wording("skipped {count} row(s) above the table", "--header"),
    "header rows": Wording("skipped {count} row(s) of units or the like in the header", "--header"),
    "rows below": Wording("skipped {count} row(s) of text or totals below the table"),
    "cells beside": Wording("skipped cells beside the table"),
    "no header": Wording("no header, so columns are numbered from 1", "--header", is_minor=True),
    "unused header": Wording("skipped any header, as the model has no column names", "--header"),
    "by position": Wording("matched the columns by position, as they have no column names"),
    "short rows": Wording("took {count} cell(s) absent from the ends of {value} row(s) as gaps"),
    "repeated names": Wording(
        "kept each column of the repeated name(s) {names}, the second as {value}", "--ignore", True
    ),
    "matrix": Wording("read the matrix {value!r}", is_minor=True),
    "one-hot": Wording("decoded the one-hot {value!r}, numbering its classes from 0"),
    "first index": Wording("took the indices to count from 1, as the model's own file had none"),
    "unknown indices": Wording("left out {count} value(s) at indices that the model lacks"),
    # Which way round it lies.
    "turned": Wording("turned the table, as each column is a sample", "--no-transpose"),
    "family": Wording("took {count} columns as samples, such as those with {value!r}", "--columns"),
    "annotations": Wording("left out {count} column(s) that describe the features: {names}"),
    "decoys": Wording(
        "left out {count} feature(s) marked as decoys, contaminants or controls: {names}", "--keep"
    ),
    "peaks": Wording("matched {count} of the model's {value} peaks by m/z and retention time"),
    "pivoted": Wording("pivoted {value} rows to {count} samples", "--long"),
    "could pivot": Wording(
        "each row is a sample; for a recording from many, give {value}", "", True
    ),
    "unnamed rows": Wording("skipped {count} row(s) that name no sample or no feature"),
    "repeated rows": Wording("skipped {count} row(s) that repeat a measurement and its value"),
    "split features": Wording(
        "took {count} feature(s) that each sample has more than once as several, by {value!r}: "
        "{names}"
    ),
    "absent pairs": Wording("took {count} pair(s) of sample and feature with no row as gaps"),
    # Sample sheets and blocks.
    "joined": Wording("joined {value} by its column {names}", "--join-on"),
    "only in sheet": Wording("left out {count} sample(s) that only the metadata has"),
    "not in sheet": Wording("joined nothing to {count} sample(s) that the metadata lacks"),
    "not in block": Wording("found no values for {count} sample(s)"),
    "only in block": Wording("left out {count} sample(s) that have no label to use"),
    # Labels and rows.
    "no labels": Wording("read without labels. {value}", "", is_minor=True),
    "all genuine": Wording("found no labels, and took every row as {value!r}", "--target"),
    "unlabelled": Wording("left out {count} row(s) without a label"),
    "unwanted classes": Wording("left out {count} row(s) of class {names}", "{value}"),
    "unknown classes": Wording(
        "left out {count} row(s) labelled {names}, which is no class", "--exact-labels"
    ),
    "control classes": Wording(
        "left out {count} row(s) of quality controls or blanks: {names}", "--exact-labels"
    ),
    "respelled labels": Wording("took {count} label(s) as others: {names}", "--exact-labels"),
    "summary rows": Wording("left out {count} row(s) that summarise the others"),
    "weighted": Wording("weighted the rows by {value!r}", "--weights"),
    "faulty rows": Wording(
        "left out {count} row(s) that would get no answer, for a fault such as being empty or flat"
    ),
    "seen rows": Wording("left out {count} row(s) that the model was trained on"),
    "seen subjects": Wording(
        "left out {count} row(s) of subjects that the model was trained on", "--groups none"
    ),
    # Cells.
    "gap marks": Wording("read {names} as a gap", "--missing"),
    "gap codes": Wording("read {count} cell(s) of {names}, far from all others, as gaps", "--keep"),
    "gaps": Wording("filled {count} missing value(s) in {names} from the training rows"),
    "units": Wording("read {count} column(s) as numbers with a unit: {names}", "--categorical"),
    "below limit": Wording(
        "read {count} value(s) below the detection limit in {names} as {value}", "--below-limit"
    ),
    "above limit": Wording(
        "read {count} value(s) above the upper limit in {names} as the stated limit, else the "
        "column's largest training value"
    ),
    "undetermined": Wording(
        "read {count} undetermined Ct value(s) in {names} as above the upper limit: as cycle 40 in "
        "training, and later as the column's largest training value",
        "--missing",
    ),
    "unseen": Wording(
        "took {count} cell(s) of {value!r} for none of its categories, as they were unseen in "
        "training: {names}"
    ),
    "left out": Wording('left out {names}. To use one all the same, list it in X.attrs["keep"]'),
    "without left out": Wording(
        "took its {count} columns, which have no names, as those that the model uses: {names}"
    ),
    "not normalised": Wording(
        "did not normalise it, as it has negative values or under two numeric columns"
    ),
    "absent columns": Wording(
        "took {count} of the model's columns as {value}, as the file lacks them: {names}",
        "--absent",
    ),
    # Spectra, recordings and images.
    "other files": Wording("skipped {count} file(s) that are no samples, or copies of one"),
    "rates": Wording("the sounds have {count} rates, and are brought to the lowest, {value} Hz"),
    "lengths": Wording("the samples have {value} readings", is_minor=True),
    "evened": Wording("cut or padded the ends of {count} recording(s), to {value} readings"),
    "inner gaps": Wording("filled {count} gap(s) from the readings before and after them"),
    "image sizes": Wording("images of {count} sizes are brought to one"),
    "masks": Wording("skipped {count} mask(s) of other images"),
    "split folders": Wording("pooled the folders {names}, which are no classes"),
    "several spectra": Wording(
        "took a row for each of the spectra in {count} file(s), with the file as their subject",
        "--groups",
    ),
    "constant columns": Wording("took {names} for no channel, as it is constant in each file"),
    "no readings": Wording("left out the column(s) {names}, which hold no readings"),
    "unordered times": Wording(
        "took the rows of {count} file(s) in their order, as the times do not always rise"
    ),
    "common axis": Wording("interpolated the spectra of {count} axes onto one, from {value}"),
    "lost readings": Wording("left out {count} readings that some of the spectra lack"),
    "model's axis": Wording("interpolated the spectra onto the model's axis, from {value}"),
    "padding": Wording("took {count} row(s) that end in gaps as shorter recordings", "--structure"),
}

# What a study decides for a fair test, under the keyword of `assess` whose "none" undoes it.
_UNDONE_BY = {
    "groups": {
        "subjects": "took {names} for the subjects, and kept each one's rows together",
        "replicates": "took {count} tight clusters of rows for replicates, and kept each together",
    },
    "batch": {
        "batches": "took {names} for {count} batches, and tested on whole ones",
        "within batches": "compared the classes only within {count} batch(es) of {names}, weighted "
        "to one mix of classes",
        "second batches": "also kept each of the {count} values of {names} together",
        "no batch": "left out {count} row(s) with no value of {value!r}",
        "absent blocks": "compared only samples that have the same blocks, as having one goes with "
        "the class",
        "lone classes": "left out {names} ({count} rows) as untestable: it shares no value of "
        "{value!r} with another class, so it has no figure",
        "lone batches": "left out {count} row(s) whose value of {value!r} holds only their own "
        "class",
        "known batches": "tested only within the {count} batch(es) of {names}, as there are too "
        "few to hold out, so genuine samples from a new one may be rejected",
        "batches without genuine": "left out {count} row(s) whose value of {value!r} holds no "
        "genuine sample",
    },
    "normalize": {
        "totals": "normalised each row by its total, as the totals go with the class",
        "paired counts": "normalised the counts by each row's total",
        "thinned": "thinned the counts at random to about {count} a row, as deeper rows have fewer "
        "zeros",
        "equal totals": "scaled each row to the mean total, as new rows must be for this model",
    },
}
# The rest of its design, which the user has asked for.
_ASKED_FOR = {
    "grouped": Wording("rows are grouped by {value!r}, as in the fit", "--groups", is_minor=True),
    "paired": Wording("took each of {count} subjects' means out of its samples", "--paired"),
    "unpaired": Wording("left out {count} row(s) of subjects that have only one class", "--paired"),
    "replicates of pairs": Wording("averaged the replicates of each subject's classes", "--paired"),
}
# By each kind of note on the design, the keyword that undoes it, if any does.
OF_THE_DESIGN = dict.fromkeys(_ASKED_FOR, "")
WORDINGS = _OF_READING | _ASKED_FOR
for _keyword, _texts in _UNDONE_BY.items():
    OF_THE_DESIGN |= dict.fromkeys(_texts, _keyword)
    WORDINGS |= {kind: Wording(text, f"--{_keyword} none") for kind, text in _texts.items()}


@dataclass(frozen=True)
class Note:
    """One decision. `kind` is a key of `WORDINGS`, and `block` says which of several it is about.

    `names` are those of columns, classes or kinds of file. The IDs of `samples` are kept apart,
    because they may identify people: the terminal shows them, but nothing that is published does.
    """

    kind: str
    count: int = 0
    names: Sequence[str] = ()
    value: str = ""
    samples: Sequence[str] = ()
    block: str = ""

    @property
    def flag(self) -> str:
        return WORDINGS[self.kind].flag.format(value=self.value)

    @property
    def is_minor(self) -> bool:
        return WORDINGS[self.kind].is_minor

    def account(self) -> str:
        """What was done, for a reader who did not run the command."""
        fields = {"count": f"{self.count:,}", "names": listed(self.names, 8), "value": self.value}
        text = WORDINGS[self.kind].text.format(**fields)
        return f"{self.block}: {text}" if self.block else text

    def sentence(self, *, with_samples: bool = False) -> str:
        """The same for the user, with the flag that steers it."""
        text = self.account()
        if with_samples and len(self.samples):
            text += f": {listed(self.samples, 6)}"
        return f"{text}; see {self.flag}" if self.flag else text


def merged(notes: Iterable[Note]) -> list[Note]:
    """With the notes of one kind added up, as a file that was read in parts gives them."""
    totals: dict[tuple[str, str, str], Note] = {}
    for note in notes:
        key = note.kind, note.block, note.value
        if earlier := totals.get(key):
            names = list(dict.fromkeys([*earlier.names, *note.names]))
            note = replace(note, count=earlier.count + note.count, names=names)
        totals[key] = note
    return list(totals.values())


def warn_of(notes: Iterable[Note], source: object) -> None:
    """A warning for each note that could change a result."""
    for note in merged(notes):
        if not note.is_minor:
            warnings.warn(f"{source}: {note.sentence(with_samples=True)}.", stacklevel=3)


def listed(names: Collection[str], most: int = 12) -> str:
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[: most - 3], "...", *shown[-2:]]
    return ", ".join(shown)


def quoted(names: Iterable[object], most: int = 12) -> str:
    return listed([repr(str(name)) for name in names], most)
