"""Which columns hold the labels, groups and weights, and which rows are samples of a class.

`with_labels` takes those steps for a training file and for a model's next one alike. It leaves the
labels as pandas' categories, so all later work is on the few classes and not on the many rows.
"""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Mask
from ksda._utils.guards import InputError, NoLabelsError
from ksda.data import cells
from ksda.data.design import NONE, Design
from ksda.data.names import Name, class_key, named_twice
from ksda.data.notes import listed, quoted
from ksda.data.table import FEATURES, Role
from ksda.io.layout import FileTable, Layout, wrong_flag
from ksda.io.pivoting import check_not_long

_NO_LABEL = {"", "?"} | cells.SPREADSHEET_ERRORS
# Labels that name no class, such as NA and QC, by the kind of note that reports them.
_FALSE_CLASSES = {"unknown classes": Name.UNKNOWN, "control classes": Name.CONTROL}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_MOST_NUMBERED_CLASSES = 100  # in a column that nothing but its place marks as the labels
# A row this close to the mean of its class, in standard deviations, is that mean.
_NEAR_THE_MEAN = 0.02
_MOST_STATISTICS = 6  # rows below a class, such as its mean, SD and count
_NUMBERED_ID = re.compile(r"[A-Z]{2,3}[\W_]*\d+")  # an ID such as SD-01


def with_labels(table: FileTable, has_labels: bool) -> FileTable:
    """With the roles that the flags give.

    If it `has_labels`, only the wanted classes' rows stay.
    """
    table = _with_asked_roles(table)
    target = (table.layout.target or _guess_target(table)) if has_labels else None
    # A column that the format offered as the labels is only a fact, unless it was chosen.
    table = table.with_roles(dict.fromkeys(table.having(Role.TARGET), Role.SHEET))
    if target is None:
        return table.with_layout(target=None)
    for option in ("groups", "batch", "weights"):
        if target == vars(table.layout)[option]:
            raise InputError(f"--target and --{option} name the same column.", **{option: [None]})
    # The second of two columns with one name was renamed to name.1 when the file was opened.
    if f"{target}.1" in table.frame and target not in table.roles:
        raise named_twice(table.name, target)
    table = table.with_roles({target: Role.TARGET}).with_layout(target=target)
    if table.layout.trained is None:
        check_not_long(table)
    return _with_wanted_classes(_with_labelled_rows(table, target), target)


def _with_asked_roles(table: FileTable) -> FileTable:
    """With the roles that the flags give, which overrule those that the format gave.

    In the layout that is returned, the flags name each column as the table spells it.
    """
    layout = table.layout.with_columns(table.find)
    for name in (*layout.keep, *layout.categorical):
        if table.roles.get(name) is Role.SHEET:
            raise InputError(
                f"{name!r} describes the samples, and is no feature. See --covariates.",
                covariates=[name],
            )
    # R and Parquet often store IDs as categories, so a column of such a name is judged anew.
    undone = {*layout.keep, *filter(Name.ID.fits, table.having(Role.CATEGORY))}
    roles = {name: role for name, role in table.roles.items() if name not in undone}
    roles |= dict.fromkeys(layout.categorical, Role.CATEGORY)
    roles |= dict.fromkeys(filter(None, map(table.look_for, layout.covariates)), Role.SHEET)
    roles |= dict.fromkeys(layout.id, Role.ID) | dict.fromkeys(layout.ignore, Role.IGNORED)

    groups, weights = table.having(Role.GROUP), table.having(Role.WEIGHT)
    layout = layout.decided(groups=next(iter(groups), None), weights=next(iter(weights), None))
    roles |= dict.fromkeys([*groups, *weights], Role.SHEET)
    if layout.batch and layout.batch != NONE:
        roles[layout.batch] = Role.SHEET
    if layout.groups and layout.groups != NONE:
        roles[layout.groups] = Role.GROUP
    if layout.weights:
        roles[layout.weights] = Role.WEIGHT
    return replace(table, roles=roles, kept=set(layout.keep), layout=layout)


# --- Which column holds the labels, if the user names none ---


def _guess_target(table: FileTable) -> str:
    """The column that the format names, or else the one that is plainly the labels.

    A sample sheet's only column comes before the table's own. If a sheet has several, the user must
    choose.
    """
    layout = table.layout
    if offered := table.having(Role.TARGET):
        return offered[0]
    taken = (*layout.covariates, layout.batch)
    facts = [name for name in table.having(Role.SHEET) if name not in taken]
    if layout.kind:  # what a folder says of its own files is no label unless it is named
        facts = [name for name in facts if layout.metadata and name not in ("folder", "axis")]
    if len(facts) > 1:
        raise InputError(
            f"Name the labels in {table.name} with --target: {listed(facts)}.", target=facts
        )
    if facts:
        return facts[0]
    if layout.transpose and table.has_names:
        return _row_of_labels(table)
    if table.values is not None or layout.long:
        raise NoLabelsError(
            f"{table.name} holds no labels for its samples. Give a table of them with --metadata, "
            "or for an array --target labels.npy.",
            metadata=[],
        )
    return _column_of_labels(table)


def _could_be_labels(texts: Iterable[str]) -> bool:
    """Whether they are two or more words, with at least two rows for each on average."""
    counts = Counter(texts)
    distinct = [text for text in counts if not cells.is_absent(text)]
    return 1 < len(distinct) <= counts.total() / 2 and not any(map(cells.is_number, distinct))


def _row_of_labels(table: FileTable) -> str:
    """The only row of a turned table that could hold labels.

    Being last is no sign here, since the last row is just another feature.
    """
    worded = (name for name in table.worded if table.roles.get(name) is not Role.ID)
    rows = [name for name in worded if _could_be_labels(table.texts(name))]
    if len(rows) != 1:
        raise NoLabelsError(
            f"Name the row of {table.name} that holds the labels with --target, or give a file "
            "that holds them with --metadata.",
            target=rows,
            metadata=[],
        )
    return rows[0]


def _column_of_labels(table: FileTable) -> str:
    """The last column, unless it is not named like labels and another one has a better claim.

    A rival has values that repeat, and a name such as "diagnosis". If the last column is a
    background fact such as the sex, any column of repeated words is a rival. A single rival wins if
    the last column does not look like classes, and otherwise the user must choose.
    """
    if table.shape[1] < 2:
        raise InputError(
            f"{table.name} has only one column. If its cells are set apart by something unusual, "
            "give --delimiter.",
            delimiter=[],
        )
    free = [name for name in table.names if table.roles.get(name) in (None, *FEATURES)]
    # A remark beside the header makes an empty column.
    filled = (name for name in reversed(free) if not cells.are_empty(table.frame[name]).all())
    last = free[-1] if free and Name.LABEL.fits(free[-1]) else next(filled, table.names[-1])
    if last.endswith(".1") and last[:-2] in table.frame:
        raise named_twice(table.name, last[:-2])
    _check_upright(table, last)
    if Name.LABEL.fits(last):
        return last

    def repeats(name: str) -> bool:
        return 1 < len(set(table.texts(name))) <= table.shape[0] / 2

    named = [name for name in free if Name.LABEL.fits(name) and repeats(name)]
    if not named and Name.BACKGROUND.fits(last) and repeats(last):
        others = [name for name in table.worded if name in free and name != last]
        named = [name for name in others if _could_be_labels(table.texts(name))]
    if len(named) > 1 or (named and repeats(last)):
        rivals = quoted([*named, last])
        raise InputError(
            f"The labels of {table.name} could be in {rivals}. Name them with --target.",
            target=[*named, last],
        )
    return named[0] if named else last


def _check_upright(table: FileTable, last: str) -> None:
    """Refuse a table that seems to have a sample in each column.

    Without flags, a table of genes by samples would be fitted to its last sample's counts. The
    signs are a row of labels in the heading, a `last` column of taxa, or a first column with a name
    such as "Gene ID".
    """
    above = [row for number, row in table.heading.items() if number != table.layout.header]
    is_named_so = Name.LABEL.fits(last)
    for name, *texts in above:
        if name and _could_be_labels(texts) and not is_named_so:
            raise InputError(
                f"{table.name} seems to have a sample in each column, and labels in the row "
                f"{name!r}. Name that row, or else the labels' column, with --target; see also "
                "--transpose.",
                target=[name, last],
            )
    first_cells = cells.texts(table.frame[last].iloc[:2])
    ends_in_taxa = Name.LINEAGE.fits(last) or all(map(Name.TAXON.fits, first_cells))
    if ends_in_taxa or (Name.FEATURE_NAMES.fits(table.names[0]) and not is_named_so):
        raise InputError(
            f"{table.name} seems to have a sample in each column, and no labels. Give a file of "
            "sample IDs and labels with --metadata. If its rows are to be classified after all, "
            "name the labels with --target.",
            metadata=[],
            target=[last],
        )


# --- Which rows are samples of a class ---


def class_sizes(table: FileTable) -> Counter[str]:
    """In the order of their first rows."""
    sizes = table.frame[str(table.layout.target)].value_counts(sort=False)
    return Counter({str(name): size for name, size in sizes.items() if size})


def _relabelled(table: FileTable, target: str, labels: NDArray[Any]) -> FileTable:
    """With these labels, as categories, in the column `target`."""
    codes, names = pd.factorize(labels)
    frame = table.frame.copy(deep=False)
    frame[target] = pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
    return replace(table, frame=frame)


def _with_labelled_rows(table: FileTable, target: str) -> FileTable:
    """Only the rows that have a label, with one spelling for each class."""
    layout, table = table.layout, _relabelled(table, target, table.texts(target))
    blanks = [text for text in class_sizes(table) if text.lower() in _NO_LABEL]
    has_label = ~table.frame[target].isin(blanks).to_numpy()
    if blanks and not (layout.classes or layout.metadata or layout.trained):
        _check_not_only_first_rows(table, target, has_label)
    table.note("unlabelled", np.count_nonzero(~has_label))
    table = table.take(has_label)
    return table if layout.exact_labels else _in_one_spelling(table, target)


def _check_not_only_first_rows(table: FileTable, target: str, has_label: Mask) -> None:
    """Refuse a table whose unlabelled rows seem to belong to labelled ones.

    People often label only the first row of a subject or a class, and the others must not be lost.
    The sign is that the first row has a label, and that most labels have an empty cell below them.
    """
    n_followed_by_none = np.sum(has_label[:-1] & ~has_label[1:])
    # REDCap gives a record a row for each form, and the label is in only one of them. The signs are
    # a measurement that no labelled row has, and unlabelled rows with the IDs of labelled ones.
    firsts, counts = table.texts(table.names[0]), table.frame.select_dtypes("number").count()
    is_lost = (counts > 0) & (table.frame.loc[has_label, counts.index].count() == 0)
    is_split = is_lost.any() and cells.are_among(firsts[~has_label], firsts[has_label]).mean() > 0.5
    if is_split or (has_label[0] and n_followed_by_none >= max(0.75 * has_label.sum(), 2)):
        classes = ",".join(pd.unique(table.texts(target)[has_label])[:6])
        raise InputError(
            f"{table.at(int(has_label.argmin()), target)}: {np.sum(~has_label):,} rows have no "
            "label, but seem to belong to a row that has. Give every row its label, or put each "
            "sample's values on one row. To use only the labelled rows, give --classes "
            f"{shlex.quote(classes)}.",
            classes=[classes],
        )


def _in_one_spelling(table: FileTable, target: str) -> FileTable:
    """Case beside case is one class, unless a model has them as two."""
    sizes, known = class_sizes(table), table.layout.known_classes
    found = cells.respellings(sizes)
    respelled = {text: found[text] for text in found if text not in known}
    for text, usual in respelled.items():
        if cells.case_could_matter(text) and text.casefold() == usual.casefold():
            raise InputError(
                f"{table.name}, column {target!r}: the labels {text!r} and {usual!r} differ only "
                "in their letter case. If they are two classes, give --exact-labels. If they are "
                "one, correct them.",
                exact_labels=[True],
            )
    if not respelled:
        return table
    pairs = [f"{text!r} as {usual!r}" for text, usual in respelled.items()]
    table.note("respelled labels", sum(sizes[text] for text in respelled), pairs)
    labels = [respelled.get(text, text) for text in table.texts(target)]
    return _relabelled(table, target, np.array(labels, dtype=object))


def _with_wanted_classes(table: FileTable, target: str) -> FileTable:
    """Without the classes that the flags leave out, or that are labelled like NA or QC."""
    layout, sizes = table.layout, class_sizes(table)
    kept = _find_classes(layout.classes, table, "classes")
    dropped = _find_classes(layout.drop_class, table, "drop_class")
    unwanted = [name for name in sizes if name in dropped or (kept and name not in kept)]
    flag = "--classes" if kept else "--drop-class"
    table.note("unwanted classes", sum(sizes[name] for name in unwanted), unwanted, value=flag)
    # With --classes or --exact-labels, the user has said which labels are classes.
    for kind, words in () if kept or layout.exact_labels else _FALSE_CLASSES.items():
        wanted = [name for name in sizes if name not in unwanted]
        odd = _false_classes(wanted, layout.known_classes, words)
        table.note(kind, sum(sizes[name] for name in odd), map(repr, odd))
        unwanted += odd
    table = table.take(~table.frame[target].isin(unwanted).to_numpy())
    return table.with_layout(classes=kept, drop_class=dropped)


def _find_classes(asked: Sequence[str], table: FileTable, option: str) -> tuple[str, ...]:
    """The classes that a flag names, as the file spells them. A comma may be part of a name."""
    trained = table.layout.trained or Layout()
    present, remembered = class_sizes(table), (*trained.classes, *trained.drop_class)
    found = []
    for text in asked:
        names = [text] if text in (*present, *remembered) else map(str.strip, text.split(","))
        for name in filter(None, names):
            alike = [each for each in present if class_key(each) == class_key(name)]
            if not alike and name not in remembered:  # a new batch may lack some of the model's
                only = listed(sorted(present))
                raise wrong_flag(
                    option, f"{table.name} has no class {name!r}, only {only}.", present
                )
            found += [name] if name in alike or not alike else alike
    return tuple(found)


def _false_classes(names: list[str], known: Collection[str], words: Name) -> list[str]:
    """The labels that fit the `words` for no class, provided that two classes remain.

    A model's `known` classes are never among them.
    """
    odd = [name for name in names if name not in known and words.fits(name.strip("[]"))]
    others = {*names, *known} - set(odd)
    # Among codes such as EU and SA, NA is one more. So is - among + and ++.
    are_codes = all(re.fullmatch(r"[A-Z]{2}|[-+/±]+|\d\+", name) for name in (*names, *known))
    return [] if len(others) < 2 or (are_codes and words is Name.UNKNOWN) else odd


def without_summary_rows(table: FileTable) -> FileTable:
    """Without the rows of means, totals and the like that a spreadsheet has among its samples.

    A row of a class's means gives its classmates' labels away. Such a row is known by its label, by
    its ID, or by its values whatever it is called.
    """
    labels = table.texts(str(table.layout.target))
    lone = (name for name, size in class_sizes(table).items() if size == 1)
    is_summary = cells.are_among(labels, filter(Name.SUMMARY.fits, lone))
    for name in table.id_names[:2]:
        # Summaries are looked for at both ends of a long table.
        ids = table.frame[name]
        ends = cells.texts(pd.concat([ids.iloc[:2000], ids.iloc[-2000:]]))
        # SD-01 is a sample. So is a single row of such a name, unless its values say otherwise.
        summaries = [t for t in set(ends) if Name.SUMMARY.fits(t) and not _NUMBERED_ID.fullmatch(t)]
        if summaries:
            is_named = cells.are_among(table.texts(name), summaries)
            is_summary |= is_named & (1 < is_named.sum() <= len(labels) / 4)
    # Neighbouring readings of a spectrum are alike, so the columns come from all over the table.
    numeric = [name for name in table.names if table.roles.get(name) in (None, Role.NUMBER)]
    numeric = [name for name in numeric[:: len(numeric) // 200 + 1] if name not in table.worded]
    if len(numeric) >= 5 and table.shape[0] <= 5000:
        frame = table.frame[numeric].astype(float)
        # `labels == ""` puts all rows in one group, which finds the means below the whole table.
        is_summary |= _are_mean_footers(frame, labels) | _are_mean_footers(frame, labels == "")
        is_summary[~is_summary] = _are_class_means(frame[~is_summary], labels[~is_summary])
    table.note("summary rows", is_summary.sum())
    return table.take(~is_summary)


def _are_mean_footers(frame: pd.DataFrame, groups: NDArray[Any]) -> Mask:
    """Marks a row of means near a group's end, and the group's rows after it.

    The row must be the mean of those above it, to within the rounding of its last digit. The
    spreads and counts that follow a mean are thus found in any language.
    """
    is_summary = np.zeros(len(frame), bool)
    for rows in frame.groupby(groups).indices.values():
        values = frame.iloc[rows].to_numpy()
        for start in range(max(len(rows) - _MOST_STATISTICS, 3), len(rows)):
            above, row = np.ma.masked_invalid(values[:start]), values[start]
            # Errors and spreads are counted in units of the row's last decimal place, so rounding
            # explains an error of up to a half.
            digits = next((n for n in range(6) if np.allclose(row, row.round(n), 0, 1e-9, True)), 6)
            errors = np.abs(above.mean(axis=0) - row) * 10**digits
            is_telling = above.std(axis=0) * 10**digits > 3  # else any row would round to the mean
            if digits and is_telling.filled(False).sum() >= 5 and errors.max() <= 0.51:
                is_summary[rows[start:]] = True
    return is_summary


def _are_class_means(frame: pd.DataFrame, labels: NDArray[Any]) -> Mask:
    """Marks any row that lies almost exactly at the mean of its class, wherever it stands.

    Whole numbers, few columns or a tiny class could be that close by chance, and are spared.
    """
    classes = frame.groupby(labels)
    with np.errstate(all="ignore"):
        scores = ((frame - classes.transform("mean")) / classes.transform("std")).abs()
    distances = scores.mean(axis=1).where(scores.count(axis=1) >= 5)
    # In a large class some real sample is close too, but then others are nearly as close.
    runner_up = distances.where(distances.groupby(labels).rank(method="first") == 2)
    is_alone = 4 * distances < runner_up.groupby(labels).transform("max")
    is_near = (distances < _NEAR_THE_MEAN) & is_alone & (frame % 1 > 0).any(axis=1)
    return np.asarray(is_near & (classes.transform("size") > 3))


def check_classes(table: FileTable) -> None:
    """Refuse a column that is not class labels. The test is stricter if the user named none."""
    layout, sizes = table.layout, class_sizes(table)
    where, is_named = f"Column {layout.target!r} of {table.name}", "target" in layout.given
    # `read_any` goes on without labels after a NoLabelsError, which is wrong if the user named
    # some.
    refusal = InputError if is_named else NoLabelsError
    if len(sizes) == 1 and _is_one_class(table, *sizes):
        return
    if len(sizes) < 2 and layout.kind and layout.target == "class" and not layout.metadata:
        raise refusal(
            f"{table.name} needs a subfolder of files for each of two or more classes, or a table "
            "of their labels in --metadata. If all its samples are genuine, give --genuine NAME.",
            metadata=[],
            genuine=[],
        )
    if len(sizes) < 2:
        raise InputError(
            f"{where} holds {len(sizes)} class(es), and two are needed. See --target.",
            target=table.worded,
        )
    is_distinct = len(sizes) > max(20, sizes.total() / 2) or max(map(len, sizes)) > 1000
    if is_distinct or (not is_named and _are_measurements(sizes, str(layout.target))):
        raise refusal(
            f"{where} has {len(sizes):,} different values in {sizes.total():,} rows, so it does "
            "not look like class labels. Name those with --target. See --metadata if they are in "
            "another file, --transpose if each column is a sample, and --long if each row is one "
            "measurement.",
            target=table.worded,
            metadata=[],
            transpose=[True],
            long=[],
        )


def _is_one_class(table: FileTable, label: str) -> bool:
    """Whether a column of one value names a class, and is no constant beside the real labels."""
    layout, target = table.layout, str(table.layout.target)
    if "target" in layout.given or Name.LABEL.fits(target):
        return True
    others = (name for name in table.worded if name != target and name in table.frame)
    return not (cells.is_number(label) or any(_could_be_labels(table.texts(n)) for n in others))


def _are_measurements(sizes: Counter[str], column: str) -> bool:
    """Whether the supposed labels are measurements, such as the counts of a sample.

    They are if many of them are numbers that occur only once, or if over a hundred are numbers and
    the column is not named like labels.
    """
    numbers = [size for name, size in sizes.items() if cells.is_number(name)]
    are_too_many = len(numbers) > _MOST_NUMBERED_CLASSES and not Name.LABEL.fits(column)
    return are_too_many or numbers.count(1) > max(5, len(sizes) / 5)


# --- What those columns hold ---


def labels_of(table: FileTable) -> NDArray[Any] | None:
    """Text as typed, or integers if every label prints as one."""
    if table.layout.target is None:
        return None
    codes, names = pd.factorize(table.frame[table.layout.target])
    are_integers = all(map(_INTEGER.fullmatch, names))
    return np.array(list(map(int if are_integers else str, names)))[codes]


def design_of(table: FileTable) -> Design:
    """The groups that the layout names, if it names any. Every row must have one."""
    name = table.layout.groups
    if name is None or name == NONE:
        return Design()
    groups = table.texts(name)
    if (is_empty := groups == "").any():
        place = table.at(int(is_empty.argmax()), name)
        raise InputError(f"{place}: the group is missing. Fill it, or remove the row.")
    return Design(groups, name)


def weights_of(table: FileTable) -> Floats | None:
    if (name := table.layout.weights) is None:
        return None
    weights = table.numbers(name, allows_limits=False).values
    if (is_bad := ~(weights >= 0)).any():
        raise InputError(
            f"{table.at(int(is_bad.argmax()), name)}: a weight must be a number, and not negative. "
            "Give 0 to leave the row out."
        )
    if not weights.any():
        raise InputError(f"Column {name!r} of {table.name}: every weight is zero.")
    table.note("weighted", value=name)
    return weights
