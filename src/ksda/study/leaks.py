"""Signs that several rows come from one subject, though the user gave no groups."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ksda._utils.scratch import MOST_BYTES_IN_MEMORY
from ksda.core.copies import row_ranks
from ksda.inputs import cells, units
from ksda.inputs.dataset import Dataset
from ksda.inputs.readings import readings_among
from ksda.inputs.units import find_units
from ksda.study.columns import Columns

_SUBJECT = re.compile(
    r"(subject|patient|participant|donor|animal|mouse|specimen|sample)([ _.-]?(no|nr|number)\.?)?",
    re.I,
)
_BATCH = re.compile("group|batch|lot|plate|run", re.I)
_LEVELS_OF_A_SUBJECT, _MOST_DISTINCT = 10, 0.7


def leak_cautions(columns: Columns) -> list[str]:
    data = columns.data
    if data.groups is not None:
        return []
    cautions = [
        f"The column {name!r} repeats its values. If it names a subject, rows of one subject "
        f"vouch for each other and the figures are too high: give --groups {name!r} "
        "(groups= in Python)."
        for name in _possible_subjects(columns)
    ]
    return cautions or list(filter(None, [data.units.doubt or _doubt_of_many_rows(data)]))


def _doubt_of_many_rows(data: Dataset) -> str:
    """A caution about near copies, for a table that is too long to be searched for them whole.

    Only a part is searched. A random sample would seldom hold both a row and its copy, so the rows
    are sorted along one direction, which puts copies side by side, and the first are taken.
    """
    if units.can_link(data.features) or 8 * data.features.size > MOST_BYTES_IN_MEMORY:
        return ""
    rows = np.argsort(units.sketch(data.features).sum(axis=1))[: units.MOST_ROWS_LINKED // 10]
    found = find_units(data.features[rows], data.labels[rows], None)
    too_many = f"Many rows are near copies, too many to pair up. So {units.ADVICE}"
    return too_many if found.kind == "near copies" else found.doubt


def _possible_subjects(columns: Columns) -> Iterator[str]:
    """IDs that repeat, and columns that may name a subject but were taken as features."""
    data, encoding = columns.data, columns.data.schema.encoding
    for name in data.id_names:
        if _repeats((ids := cells.texts(data.origin[name]))[ids != ""]):
            yield name
    numeric = encoding.names[: encoding.n_numeric]
    readings = readings_among(numeric) or range(len(numeric))
    doubtful = {*numeric[: readings.start], *numeric[readings.stop :]}
    doubtful |= {
        n for n, known in encoding.categories.items() if len(known) >= _LEVELS_OF_A_SUBJECT
    }
    for place, name in enumerate(columns.names):
        is_suspect = name in encoding.coded or _SUBJECT.fullmatch(name) is not None
        if encoding.categories.get(name) != [] and (
            is_suspect or name in doubtful or _BATCH.fullmatch(name)
        ):
            codes = row_ranks(columns.features_of([place]))
            n_values = len(np.unique(codes))
            # A subject's rows all have one label, and there are many subjects but fewer than rows.
            lies_in_classes = len(set(zip(codes, data.labels, strict=True))) == n_values
            fewest = max(_LEVELS_OF_A_SUBJECT, 2 * len(data.classes))
            is_many = fewest <= n_values <= _MOST_DISTINCT * len(codes)
            if _repeats(codes) and (is_suspect or (lies_in_classes and is_many)):
                yield name


def _repeats(values: Any) -> bool:
    return 1 < len(set(values.tolist())) < len(values)
