"""Which columns hold the labels, groups and weights, and which rows are samples of a class."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Mask, Texts
from ksda._utils.guards import InputError, NoLabelsError
from ksda.data import cells
from ksda.data.names import Name, plain
from ksda.data.notes import listed, quoted
from ksda.data.table import FEATURES, Role
from ksda.io.layout import FileTable, flag_of

NO_GROUPS = "none"  # as --groups, it also turns off the search for subjects
_NO_LABEL = {"", "?"} | cells.SPREADSHEET_ERRORS
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_MOST_NUMBERED_CLASSES = 100  # in a column that nothing but its place marks as the labels
# A row this close to the mean of its class, in standard deviations, is that mean.
_NEAR_THE_MEAN = 0.02


def with_asked_roles(table: FileTable) -> FileTable:
    """With the roles that the flags give, besides that of the labels."""
    layout, roles = table.layout, dict[str, Role]()
    kept = [table.find(name, "--keep") for name in layout.keep]
    categorical = [table.find(name, "--categorical") for name in layout.categorical]
    if described := [name for name in (*kept, *categorical) if table.roles.get(name) is Role.SHEET]:
        raise InputError(
            f"{described[0]!r} describes the samples, and is no feature. See --covariates."
        )
    # A format's own roles give way to the flags. Its categories may still be IDs by their names.
    declared = {n: role for n, role in table.roles.items() if n not in kept}
    declared = {
        n: role for n, role in declared.items() if role is not Role.CATEGORY or not Name.ID.fits(n)
    }
    roles |= dict.fromkeys(categorical, Role.CATEGORY)
    roles |= dict.fromkeys(filter(None, map(table.look_for, layout.covariates)), Role.SHEET)
    roles |= {table.find(name, "--id"): Role.ID for name in layout.id}
    roles |= {table.find(name, "--ignore"): Role.IGNORED for name in layout.ignore}
    found: dict[str, Any] = {}
    for field, role in (("groups", Role.GROUP), ("weights", Role.WEIGHT)):
        name, offered = vars(layout)[field], table.having(role)
        if name is None:
            found[field] = next(iter(offered), None)
            continue
        roles = dict.fromkeys(offered, Role.SHEET) | roles
        if name != NO_GROUPS or table.look_for(name):
            found[field] = table.find(name, flag_of(field))
            roles[found[field]] = role
    return replace(table, roles=declared | roles, kept=set(kept), layout=replace(layout, **found))


def with_target(table: FileTable, name: str | None) -> FileTable:
    """With this column as the labels, or with none.

    Those that the format offered are then facts.
    """
    if name is not None and table.roles.get(name) in (Role.GROUP, Role.WEIGHT):
        flag = "--groups" if table.roles[name] is Role.GROUP else "--weights"
        raise InputError(f"--target and {flag} name the same column.")
    roles = dict.fromkeys(table.having(Role.TARGET), Role.SHEET) | (
        {name: Role.TARGET} if name else {}
    )
    return replace(table.with_roles(roles), layout=replace(table.layout, target=name))


def find_target(table: FileTable) -> str:
    """The column that --target or the format names, or else the one that is plainly the labels."""
    if table.layout.target is not None:
        return table.find(table.layout.target, "--target")
    if offered := table.having(Role.TARGET):
        return offered[0]
    if table.shape[1] < 2 and table.values is None:
        raise InputError(
            f"{table.name} has only one column. If its cells are set apart by something unusual, "
            "give --delimiter."
        )
    facts = [name for name in table.having(Role.SHEET) if name not in table.layout.covariates]
    if table.layout.kind:  # what a folder says of its own files is no label unless it is named
        facts = [name for name in facts if table.layout.metadata and name not in ("folder", "axis")]
    if len(facts) > 1:
        raise InputError(f"Name the labels in {table.name} with --target: {listed(facts)}.")
    if facts:
        return facts[0]
    if table.layout.transpose and table.has_names:
        rows = [name for name in table.worded if table.roles.get(name) is not Role.ID]
        if len(rows := [name for name in rows if _could_be_labels(table.texts(name))]) == 1:
            return rows[0]
        raise NoLabelsError(
            f"Name the row of {table.name} that holds the labels with --target, or give a file "
            "that holds them with --metadata."
        )
    if table.values is not None or table.layout.long:
        raise NoLabelsError(
            f"{table.name} holds no labels for its samples. Give a table of them with --metadata, "
            "or for an array --target labels.npy."
        )
    return _column_of_labels(table)


def _could_be_labels(texts: Texts) -> bool:
    distinct = {text for text in set(texts) if not cells.is_absent(text)}
    return 1 < len(distinct) <= len(texts) / 2 and not any(map(cells.is_number, distinct))


def _column_of_labels(table: FileTable) -> str:
    """The last column. But if only another one is named like labels, the user must choose."""
    free = [
        name for name in table.names if table.roles.get(name) in (None, *FEATURES)
    ] or table.names
    while (
        len(free) > 1 and cells.are_empty(table.frame[free[-1]]).all()
    ):  # a remark beside the header
        free.pop()
    last = free[-1]
    if last.endswith(".1") and last[:-2] in table.frame:
        raise InputError(f"{table.name} has more than one column named {last[:-2]!r}. Rename them.")
    rows: Any = (
        [] if table.heading is None else table.heading.drop(index=table.layout.header).to_numpy()
    )
    if labelled := [
        row[0] for row in rows if row[0] and _could_be_labels(row[1:]) and not Name.LABEL.fits(last)
    ]:
        raise InputError(
            f"{table.name} seems to have a sample in each column, and labels in the row "
            f"{labelled[0]!r}. Name that row, or else the labels' column, with --target; see also "
            "--transpose."
        )
    lists_features = Name.FEATURE_NAMES.fits(table.names[0]) and not Name.LABEL.fits(last)
    if (
        lists_features
        or Name.LINEAGE.fits(last)
        or all(map(Name.TAXON.fits, table.texts(last)[:2]))
    ):
        raise InputError(
            f"{table.name} seems to have a sample in each column, and no labels. Give a file of "
            "sample IDs and labels with --metadata. If its rows are to be classified after all, "
            "name the labels with --target."
        )
    named = [
        n for n in free if Name.LABEL.fits(n) and 1 < len(set(table.texts(n))) <= table.shape[0] / 2
    ]
    if not named or Name.LABEL.fits(last):
        return last
    if len(named) == 1 and 2 * len(set(table.texts(last))) > table.shape[0]:  # the last is no rival
        return named[0]
    raise InputError(
        f"The labels of {table.name} could be in {quoted([*named, last])}. Name them with --target."
    )


def with_labelled_rows(table: FileTable) -> FileTable:
    """Only the samples of the wanted classes, with one spelling for each class."""
    target, layout = str(table.layout.target), table.layout
    labels = table.texts(target)
    has_label = ~cells.are_among(
        labels, [text for text in set(labels) if text.lower() in _NO_LABEL]
    )
    if not (layout.classes or layout.metadata or layout.trained):
        _check_every_row_labelled(table, has_label)
    if not has_label.all():
        table.note("unlabelled", np.count_nonzero(~has_label))
    table, labels = table.take(has_label), labels[has_label]
    if not layout.exact_labels:
        labels = _in_one_spelling(table, labels)
    counts = Counter(labels)
    kept = _find_classes(layout.classes, counts, table, "classes")
    dropped = _find_classes(layout.drop_class, counts, table, "drop_class")
    is_wanted = {name: name in kept if kept else True for name in counts} | dict.fromkeys(
        dropped, False
    )
    if unwanted := [name for name in counts if not is_wanted[name]]:
        flag = "--classes" if kept else "--drop-class"
        table.note("unwanted classes", sum(map(counts.__getitem__, unwanted)), unwanted, value=flag)
    for kind, words in (("unknown classes", Name.UNKNOWN), ("control classes", Name.CONTROL)):
        wanted = [name for name in counts if is_wanted[name]]
        if odd := [] if kept or layout.exact_labels else _no_classes(wanted, words):
            table.note(kind, sum(map(counts.__getitem__, odd)), map(repr, odd))
            is_wanted |= dict.fromkeys(odd, False)
    frame = table.frame.copy(deep=False)
    frame[target] = labels
    table = replace(table, frame=frame, layout=replace(layout, classes=kept, drop_class=dropped))
    return table.take(cells.are_among(labels, filter(is_wanted.get, counts)))


def _check_every_row_labelled(table: FileTable, has_label: Mask) -> None:
    """People label only the first row of a subject or a class.

    The rest must not be lost in silence.
    """
    n_followed_by_none = np.sum(has_label[:-1] & ~has_label[1:])
    if has_label[0] and n_followed_by_none >= max(0.75 * has_label.sum(), 2):
        classes = ",".join(
            list(dict.fromkeys(table.texts(str(table.layout.target))[has_label]))[:6]
        )
        raise InputError(
            f"{table.at(int(has_label.argmin()), str(table.layout.target))}: "
            f"{np.sum(~has_label):,} rows have no label, and each follows a row that has one. "
            "Give every row its label, or put each sample's values on one row. To use only the "
            f"labelled rows, give --classes {shlex.quote(classes)}."
        )


def _in_one_spelling(table: FileTable, labels: Texts) -> Texts:
    counts = Counter(labels)
    respelled = cells.respellings(counts)
    if doubtful := [
        t
        for t, usual in respelled.items()
        if cells.case_could_matter(t) and t.casefold() == usual.casefold()
    ]:
        raise InputError(
            f"{table.name}, column {table.layout.target!r}: the labels {doubtful[0]!r} and "
            f"{respelled[doubtful[0]]!r} differ only in their letter case. If they are two "
            "classes, give --exact-labels. If they are one, correct them."
        )
    if not respelled:
        return labels
    pairs = [f"{text!r} as {usual!r}" for text, usual in respelled.items()]
    table.note("respelled labels", sum(map(counts.__getitem__, respelled)), pairs)
    return np.array([respelled.get(text, text) for text in labels], dtype=object)


def _find_classes(
    asked: Sequence[str], known: Collection[str], table: FileTable, field: str
) -> tuple[str, ...]:
    """The classes that a flag names, as the file spells them.

    A model's own need not all be there.
    """
    found = []
    for text in asked:
        for name in [text] if text in known else filter(None, map(str.strip, text.split(","))):
            alike = (
                [name] if name in known else [each for each in known if plain(each) == plain(name)]
            )
            trained = table.layout.trained
            if not alike and not (trained and text in vars(trained)[field]):
                raise InputError(
                    f"{flag_of(field)}: {table.name} has no class {name!r}, only "
                    f"{listed(sorted(known))}."
                )
            found += alike or [name]
    return tuple(found)


def _no_classes(names: list[str], words: Name) -> list[str]:
    """Those with such words, if two classes remain.

    Among codes such as EU and SA, NA is one more.
    """
    odd = [name for name in names if words.fits(name.strip("[]"))]
    others = [name for name in names if name not in odd]
    are_codes = all(re.fullmatch("[A-Z]{2}", name) for name in names) and words is Name.UNKNOWN
    return [] if len(others) < 2 or are_codes else odd


def without_summary_rows(table: FileTable) -> FileTable:
    """A row of a class's means gives its classmates' labels away, whatever it is called."""
    is_summary = np.zeros(table.shape[0], bool)
    for name in table.id_names[:2]:
        texts = table.texts(name)
        is_named = cells.are_among(
            texts, filter(Name.SUMMARY.fits, {*texts[-2000:], *texts[:2000]})
        )
        is_summary |= is_named & (4 * is_named.sum() <= len(texts))
    numeric = [name for name in table.having(Role.NUMBER)[:200] if name not in table.worded]
    if len(numeric) >= 5 and table.shape[0] <= 5000:
        frame = table.frame.loc[~is_summary, numeric].astype(float)
        classes = frame.groupby(table.texts(str(table.layout.target))[~is_summary])
        with np.errstate(all="ignore"):
            scores = ((frame - classes.transform("mean")) / classes.transform("std")).abs()
        is_mean = (
            (scores.count(axis=1) >= 5)
            & (scores.mean(axis=1) < _NEAR_THE_MEAN)
            & (frame % 1 > 0).any(axis=1)
        )
        is_summary[~is_summary] = is_mean & (classes.transform("size") > 3)
    if is_summary.any():
        table.note("summary rows", is_summary.sum())
    return table.take(~is_summary)


def check_classes(table: FileTable) -> None:
    """Refuse a column that is not class labels. The test is stricter if the user named none."""
    target = str(table.layout.target)
    counts, is_named = Counter(table.texts(target)), "target" in table.layout.given
    refusal, where = InputError if is_named else NoLabelsError, f"Column {target!r} of {table.name}"
    if len(counts) < 2 and table.layout.kind and target == "class" and not table.layout.metadata:
        raise refusal(
            f"{table.name} needs a subfolder of files for each of two or more classes, or a table "
            "of their labels in --metadata."
        )
    if len(counts) < 2:
        raise InputError(
            f"{where} holds {len(counts)} class(es), and two are needed. See --target."
        )
    numbers = [count for name, count in counts.items() if cells.is_number(name)]
    is_measured = numbers.count(1) > max(5, len(counts) / 5)  # as a sample's counts are
    is_measured |= len(numbers) > _MOST_NUMBERED_CLASSES and not Name.LABEL.fits(target)
    is_distinct = len(counts) > max(20, counts.total() / 2) or max(map(len, counts)) > 1000
    if is_distinct or (is_measured and not is_named):
        raise refusal(
            f"{where} has {len(counts):,} different values in {counts.total():,} rows, so it does "
            "not look like class labels. Name those with --target. See --metadata if they are in "
            "another file, --transpose if each column is a sample, and --long if each row is one "
            "measurement."
        )


def labels_of(table: FileTable) -> NDArray[Any] | None:
    """Text as typed, or integers if every label prints as one."""
    if table.layout.target is None:
        return None
    codes, names = pd.factorize(table.texts(table.layout.target))
    return np.array(list(map(int, names) if all(map(_INTEGER.fullmatch, names)) else names))[codes]


def groups_of(table: FileTable) -> NDArray[Any] | None:
    name = table.layout.groups
    if name is None or name not in table.frame:
        return None
    groups = table.texts(name)
    if (groups == "").any():
        row = int(np.argmax(groups == ""))
        raise InputError(
            f"{table.at(row, name)}: the group is missing. Fill it, or remove the row."
        )
    return groups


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
