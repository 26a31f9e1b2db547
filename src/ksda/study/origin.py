"""What is known of the samples besides their measurements, as a study checks it."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.core.rows import row_ranks
from ksda.inputs import cells, ids
from ksda.inputs.dataset import Dataset
from ksda.inputs.readings import readings_among
from ksda.inputs.schema import COVARIATES
from ksda.study.columns import Columns

_NUMBER = r"([ _.-]?(id|no|nr|number|name|code)\.?)?"
_SUBJECT = re.compile(
    r"(.*[ _.-])?(subject|patient|participant|donor|individual|animal|mouse|specimen)"
    rf"{_NUMBER}|sample{_NUMBER}",
    re.I,
)
# Words for how a sample was collected or measured, as opposed to what it is.
_HANDLING = (
    "batch|plate|run|lot|site|cent(?:re|er)|hospital|lab|laboratory|study|cohort|operator|axis|"
    "technician|instrument|scanner|machine|platform|chip|slide|lane|flow ?cell|kit|cage|session"
)
_IS_HANDLING = re.compile(rf"({_HANDLING}){_NUMBER}", re.I)
_MENTIONS_HANDLING = re.compile(rf"\b({_HANDLING}|date|day|year|order)(id)?\b", re.I)
_WORD_BREAK = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])")
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b")
_LEVELS_OF_A_SUBJECT, _MOST_DISTINCT = 10, 0.7


@dataclass(frozen=True, eq=False)
class Trait:
    """A column that describes the rows.

    Rows of one value share a number in `codes`, and an empty cell has −1. `amounts` holds the
    values if they are numbers or dates. `place` is the column's place in X, if it is a feature.
    A total has the places of the features that it `summed`.
    """

    name: str
    codes: Indices
    amounts: Floats | None = None
    names_subjects: bool = False
    place: int | None = None
    summed: Indices | None = None

    @property
    def n_values(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_handling(self) -> bool:
        """Whether its name says that it is a batch, a site or the like."""
        return bool(_MENTIONS_HANDLING.search(_WORD_BREAK.sub(" ", self.name)))


def with_sheet(data: Dataset, sheet: Any, n_rows: int) -> Dataset:
    """Add the caller's sheet to the origin. `n_rows` counts the rows of weight 0 too."""
    table = pd.DataFrame(sheet).rename(columns=str)
    if len(table) != n_rows:
        raise ValueError(f"sheet has {len(table)} rows, but X has {n_rows}.")
    if twice := table.columns[table.columns.duplicated()].tolist():
        raise ValueError(f"sheet has more than one column named {twice[0]!r}. Rename them.")
    origin = data.origin.drop(columns=table.columns, errors="ignore")
    table = table.iloc[origin.index].set_axis(origin.index)
    return replace(data, origin=pd.concat([origin, table], axis=1))


def traits_of(columns: Columns) -> list[Trait]:
    """The origin's columns, and the features that look like a subject or a batch."""
    data = columns.data
    traits = [_trait(str(name), data) for name in data.origin] + list(_among_features(columns))
    return [trait for trait in traits if trait.n_values > 1]


def _trait(name: str, data: Dataset) -> Trait:
    texts = cells.texts(data.origin[name])
    codes, values = pd.factorize(pd.Series(texts, dtype=object).mask(texts == "").to_numpy())
    trait, amounts = Trait(name, codes), _amounts(values)
    if amounts is not None:
        # Files are often sorted by class, so a number that only counts the rows means nothing.
        is_id = name in data.id_names or ids.is_named_like_an_id(name)
        counts_rows = len(values) == len(codes) and not (amounts % 1).any()
        counts_rows = counts_rows and float(np.ptp(amounts)) < 1.25 * len(codes)
        if trait.is_handling or not (is_id or counts_rows):
            trait = replace(trait, amounts=np.append(amounts, np.nan)[codes])
    is_many = name in data.id_names and len(values) >= _LEVELS_OF_A_SUBJECT
    is_subject = _SUBJECT.fullmatch(name) is not None or (is_many and not trait.is_handling)
    return replace(trait, names_subjects=is_subject)


def _amounts(values: Any) -> Floats | None:
    """Distinct texts as numbers, or as seconds if they are dates. None if most are neither."""
    if not any(character.isdigit() for text in values[:5] for character in text):
        return None
    amounts: Floats = np.array([cells.number(t.replace(",", "."), ".") for t in values], np.float64)
    if _DATE.match(values[0]):
        with warnings.catch_warnings(action="ignore"):  # pandas says which format it inferred
            ways = [
                pd.to_datetime(pd.Series(values), errors="coerce", utc=True, dayfirst=day_first)
                for day_first in (False, True)
            ]
        dates = max(ways, key=lambda way: way.count())
        amounts = (dates - dates.min()).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    is_known = np.isfinite(amounts)
    return np.where(is_known, amounts, np.nan) if is_known.mean() > 0.8 else None


def _among_features(columns: Columns) -> Iterator[Trait]:
    data, encoding = columns.data, columns.data.schema.encoding
    numeric = encoding.names[: encoding.n_numeric]
    readings = readings_among(numeric) or range(len(numeric))
    doubtful = {*numeric[: readings.start], *numeric[readings.stop :]}
    doubtful |= {
        n for n, known in encoding.categories.items() if len(known) >= _LEVELS_OF_A_SUBJECT
    }
    # The user has already said what the covariates are.
    covariates = encoding.source_places[data.schema.features_by_part().get(COVARIATES, [])]
    for place, name in enumerate(columns.names):
        is_subject = name in encoding.coded or _SUBJECT.fullmatch(name) is not None
        is_named = is_subject or _IS_HANDLING.fullmatch(name) is not None
        is_feature = encoding.categories.get(name) != [] and name not in data.origin
        is_candidate = is_named or name in doubtful or name.lower() == "group"
        if is_feature and is_candidate and place not in covariates:
            codes = pd.factorize(row_ranks(columns.features_of([place])))[0]
            trait = Trait(name, codes, names_subjects=is_subject, place=place)
            # A feature is meant to go with the class. Without a telling name, it is taken for a
            # subject only if it has many values, though fewer than rows, and each in one class.
            lies_in_classes = len(set(zip(codes, data.labels, strict=True))) == trait.n_values
            fewest = max(_LEVELS_OF_A_SUBJECT, 2 * len(data.classes) + 1)
            is_many = fewest <= trait.n_values <= _MOST_DISTINCT * len(codes)
            if is_named or (lies_in_classes and is_many):
                yield trait
