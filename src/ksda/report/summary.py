"""A study and its model as labelled lines, for the terminal and the page alike.

The `what_was_` functions each give a dictionary from a label to its text, in the order of printing.
After them come the words for a model: what it takes a sample to be, what its members look at, and
the reasons for one of its answers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context

from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import InputError
from ksda.core.representations.base import Block
from ksda.data.axes import channel_names, time_name, times_of
from ksda.data.dataset import COVARIATES
from ksda.data.notes import OF_THE_DESIGN, listed
from ksda.data.prepared import Prepared
from ksda.data.schema import Part
from ksda.data.steps.pictures import Pictures
from ksda.estimators.base import schema_of
from ksda.report import wording
from ksda.report.wording import counted
from ksda.study.checks import MOST_LEVELS
from ksda.study.columns import categories, used_columns
from ksda.study.results import Results

_FEATURES_SHOWN = 5


def what_was_read(data: Prepared, *, is_public: bool = False) -> dict[str, str]:
    """It needs no fit and no labels. What may be published gives counts, and names no sample."""
    used, schema, gaps = used_columns(data), data.schema, data.gaps()
    texts = [f"{name} ({len(known)} categories)" for name, known in categories(data).items()]
    sizes = {} if data.y is None else dict(zip(data.classes, np.bincount(data.labels), strict=True))
    size = f"{data.n_rows:,} rows, {len(used):,} features"
    if isinstance(schema.first.sampling, Pictures):  # their features depend on the model
        size = counted(data.n_rows, "image")
    of_reading = [note for note in wording.notes_of(data) if note.kind not in OF_THE_DESIGN]
    notes = [note.sentence(with_samples=not is_public) for note in of_reading]
    filled = listed([f"{name} ({count})" for name, count in gaps.items()], 8)
    fields = {
        "Data": size if data.target is None else f"{size}, target {data.target!r}",
        "Read as": "\n".join(notes),
        "Columns used": listed(used) if schema.has_names else "",
        "Text columns": listed(texts),
        "Left out": listed([f"{name} ({why})" for name, why in data.left_out.items()], 40),
        "Filled": filled
        and f"{sum(gaps.values())} missing value(s) in {filled}, from the training rows",
        "Groups": "" if data.groups is None else f"{len(np.unique(data.groups)):,}",
        "Classes": listed([f"{name} ({count:,})" for name, count in sizes.items()], 40),
        "Design": "\n".join(wording.design_lines(data)),
    }
    return wording.filled(fields)


def what_was_found(results: Results) -> dict[str, str]:
    """All that the terminal prints after the test. The verdict is last, where the eye lands."""
    fields = performance(results)
    if results.is_new_batch:
        fields["Trained on"] = wording.training_study(results)
        fields["In training"] = wording.figures_before(results)
        fields["Beside training"] = wording.whether_it_held(results)
    else:
        fields |= _rivals(results) | wording.parts_that_matter(results)
        fields["Leading features"] = _leading(results)
        fields |= what_was_fitted(results)
    fields |= _subgroups(results) | {"Other columns": "\n".join(wording.other_columns(results))}
    fields |= wording.samples_to_check(results)
    fields["Verdict"] = f"{wording.verdict(results)}\n{wording.on_the_verdict(results)}".strip()
    return wording.filled(fields)


def _subgroups(results: Results) -> dict[str, str]:
    """A line for each batch, and for each level of the columns that the user asked for."""
    fields = {}
    for column, table in results.subgroups.groupby("column", sort=False):
        lines = []
        for level, own in table.groupby("level", sort=False):
            shown = own[own["metric"] != "balanced_accuracy"][["metric", "value"]].to_numpy()
            names = wording.METRIC_NAMES
            figures = [f"{names.get(m, m)} {value:{wording.style_of(m)}}" for m, value in shown]
            lines.append(f"{level} ({counted(own['rows'].iloc[0], 'row')}): {', '.join(figures)}")
        if len(lines) <= MOST_LEVELS:  # an export has them all
            fields[f"By {column}"] = "\n".join(lines)
    return fields


def _rivals(results: Results) -> dict[str, str]:
    """The accuracy of each block alone, of any panel, and of the baseline if it was fitted."""
    accuracies = {
        name: f"accuracy {wording.with_interval(own['accuracy'])}"
        for name, own in results.standings.items()
    }
    parts = [f"{name} alone: {accuracies[f'{name} alone']}" for name in results.parts]
    fields = {"Parts": "\n".join(parts), "Beyond covariates": wording.beyond_covariates(results)}
    if panel := results.panel:
        names = listed(panel.table["column"].tolist(), 20)
        warning = wording.on_markers(results, is_panel=True)
        fields[panel.name] = f"{accuracies[panel.name]}: {names}\n{warning}".strip()
    if baseline := results.baseline:
        fields[baseline.name] = accuracies[baseline.name]
    return fields


def _leading(results: Results) -> str:
    """The most important columns with their shares."""
    if not has_named_columns(results):
        return ""
    if not results.finding.separates:
        return "none are named, since without a separation they mean nothing here"
    leading = results.importances[:_FEATURES_SHOWN][["column", "importance"]].to_numpy()
    style = ".0%" if leading[0, 1] >= 0.05 else ".1%"  # one reading of a curve has little
    return ", ".join(f"{name} ({share:{style}})" for name, share in leading)


def performance(results: Results) -> dict[str, str]:
    """The test's own figures. One that is undefined, as an AUC is for one class, has no line."""
    finding, answers, figure = results.finding, results.answers, partial(wording.figure, results)
    fields = {}
    if (missed := results.missed_class) is not None:  # this leads, since the accuracy hides it
        found = figure("sensitivity", missed)
        fields["Mostly missed"] = f"{answers.classes[missed]}, with a sensitivity of {found}"
    fields |= {"Held-out accuracy": figure("accuracy"), "Measured by": wording.method_of(results)}
    if answers.n_tested_classes > 1:  # with one class, guessing is always right
        balanced = figure("balanced_accuracy")
        fields["Balanced accuracy"] = f"{balanced}, where chance is {answers.chance:.1%}"
        fields["Majority baseline"] = f"{answers.majority:.1%}"
    fields |= {"AUC": figure("auc"), "Pairs ranked right": figure("pairs_ranked_right")}
    if fields["AUC"] and results.unknown_classes:
        fields["AUC"] += ", over the classes that the model knows"
    if results.positive is not None:
        fields["Positive class"] = str(answers.classes[results.positive])
        for metric in ("sensitivity", "specificity", "precision"):
            fields[metric.capitalize()] = figure(metric, results.positive)
    fields["Cut-off"] = wording.cutoff_line(results.cutoff)
    fields["Predictive values"] = wording.predictive_values(results)
    if len(answers.classes) == 2 and finding.separates:
        fields |= {"Calibration slope": figure("calibration_slope"), "Brier score": figure("brier")}
    if finding.permutation_p_value is not None:
        fields["Permutation test"] = f"p = {finding.permutation_p_value:.3g}"
    fields["Too small to judge"] = listed(finding.too_small, 40)
    if results.n_novel is not None:
        count, usual = counted(results.n_novel, "row"), wording.usually_novel(results.model)
        names = wording.some_names(results.data, results.novel_places)
        fields["Flagged as novel"] = f"{count}, where {usual} is usual" + (names and f": {names}")
    return wording.filled(fields)


def what_was_fitted(results: Results) -> dict[str, str]:
    """Only a kernel model has members to describe. Any other is just named."""
    model = results.model
    fields = {"Classifier": type(model).__name__}
    if results.members:
        fewest, most = model.n_subclasses_.min(), model.n_subclasses_.max()
        fields = {
            "Rows taken as": describe_structure(results),
            "Chosen": in_plain_words(results.members),
            "Subclasses per class": str(most) if fewest == most else f"{fewest} to {most}",
        }
    if results.fit_seconds is not None:
        fields["Time to tune and fit"] = f"{results.fit_seconds:.2f} s"
    return fields


def model_call(results: Results) -> str:
    """The Python that makes the model, with only the parameters that differ from the defaults."""
    model = copy(results.model)
    if results.form.network and not results.form.revision:
        model.embedding = results.form.network  # a folder's path is not to be published
    with config_context(print_changed_only=True):
        return str(model.__repr__(N_CHAR_MAX=10_000))


def has_named_columns(results: Results) -> bool:
    """No single pixel of an image matters, and no single moment of a sound."""
    is_diffuse = results.structure == "image" or results.form.recordings == "sounds"
    return len(results.importances) > 0 and not is_diffuse


# --- What the model takes a sample to be ---


def describe_structure(results: Results) -> str:
    """Words that can follow "Rows taken as", such as "curves of 700 readings"."""
    form = results.form
    if form.schema.has_blocks:
        blocks = (_of_block(name, part) for name, part in form.schema.parts.items())
        return f"the blocks {', '.join(blocks)}"
    if form.network:
        return f"photographs, as seen by {form.network}"
    if form.recordings:
        shape = form.schema.first.readings.shape
        channels = f", in {shape[0]} channels" if len(shape) > 1 and shape[0] > 1 else ""
        kind = "sounds" if form.recordings == "sounds" else "recordings of unequal length"
        return kind + channels
    return _of_shape(results.structure, results.model.sample_shape_) or "a table"


def _of_block(name: str, part: Part) -> str:
    """With its shape, or its size if it is a table."""
    shape = _of_shape(part.readings.structure, part.readings.shape)
    size = shape or counted(part.encoding.width, "column")
    return name if name == COVARIATES else f"{name} ({size})"


def _of_shape(structure: str, shape: tuple[int, ...]) -> str:
    """Empty for a table."""
    if structure == "image":
        colours = f", in {shape[2]} colours" if shape[2:] > (1,) else ""
        return f"images, {shape[0]} pixels high and {shape[1]} wide{colours}"
    channels = f"{shape[0]} channels of " if len(shape) > 1 else ""
    return f"curves of {channels}{shape[-1]:,} readings" if structure == "curve" else ""


# --- The model's members ---

# A member's `representation` is one of these names, perhaps with some of `_REMARKS` after it.
# A name that is not listed is shown as it is.
_FEATURES = {
    "robust": "standardised columns",
    "standard": "standardised columns",
    "range": "columns scaled to one range",
    "original": "columns in their own units",
    "none": "columns in their own units",
    "learned": "columns weighted by relevance",
    "F-scaled": "columns weighted by relevance",
    "row ranks": "ranks within each row",
    "log shares": "logarithms of shares",
    "shared covariance": "distances relative to the noise within the classes",
    "shared covariance of modes": "distances relative to the noise among similar samples",
    "forest leaves": "a forest's threshold rules",
    "linear": "the readings as they are",
    "SNV": "readings corrected for offset and gain",
    "first derivative": "the curves' slopes",
    "second derivative": "the curves' bends",
    "convolutions": "short patterns",
    "shapelets": "matches of short shapes",
    "shapelets of the slope": "matches of short shapes in the slope",
    "linear discriminant": "distances to the classes' means",
    "interval quantiles": "levels along the curve",
    "gradient directions": "directions of edges",
}
# Recordings and photographs are seen in several ways, and the name of one then comes first.
_VIEWS = {
    "padded": "{} at their own pace",
    "stretched": "{} after stretching to one length",
    "loudness": "{} in the loudness",
    "log-mel": "{} in the spectrogram",
    "whole picture": "the network's summary of the picture",
    "all layers": "features from all the network's layers",
}
_REMARKS = {
    "learned": "weighted by relevance",
    "F-scaled": "weighted by relevance",
    "local": "fitted region by region",
    "class means": "compared with each class's mean",
    "coarse": "on a coarse grid",
    "fine": "on a fine grid",
}


def in_plain_words(members: list[dict[str, Any]]) -> str:
    """Such as "a nonlinear blend of standardised columns (60%) and short patterns (40%)"."""
    if members[0]["kernel"] == "precomputed":
        return "a model of the kernel that was given"
    weights: dict[str, float] = defaultdict(float)
    for member in members:  # those that differ only in their kernel read alike, and are added up
        block = f" in “{member['block']}”" if member.get("block") else ""
        weights[features_in_words(member["representation"], block)] += member["weight"]
    kind = "linear" if all(map(_is_linear, members)) else "nonlinear"
    if len(weights) == 1:
        return f"a {kind} model of {next(iter(weights))}"
    shares = [f"{name} ({weight:.0%})" for name, weight in Counter(weights).most_common()]
    return f"a {kind} blend of {', '.join(shares[:-1])} and {shares[-1]}"


def _is_linear(member: dict[str, Any]) -> bool:
    """The nearest of the classes' means is a linear rule, whichever kernel the member lists."""
    return member["kernel"] == "linear" or "class means" in member["representation"].split(", ")


def features_in_words(representation: str, block: str = "") -> str:
    """A representation is named as "view: features, remark", and may lack the view and remarks."""
    prefix, _, rest = representation.rpartition(": ")
    name, *remarks = rest.split(", ")
    words = _FEATURES.get(name, name)
    if prefix in _VIEWS:
        words = _VIEWS[prefix].format(words)
    elif prefix:
        remarks.append(prefix)
    return ", ".join([words + block, *dict.fromkeys(_REMARKS.get(each, each) for each in remarks)])


# --- Each row's strongest reasons ---

# One reading or pixel says little, and its neighbours say the same. So a curve is cut into
# stretches and an image into patches, and each of those is one reason.
_STRETCHES, _PATCHES_A_SIDE = 24, 4


def leading_reasons(model: Any, X: Any, count: int) -> dict[str, list[str]]:
    """The columns `reason_1` and so on, with a text such as "mass (+1.20)" for each row.

    The number is what that part added to the log odds. The text is empty if it added nothing.
    """
    table = by_reason(model, model.explain(X))
    names, credits = table.columns.tolist(), table.to_numpy()
    if count > len(names):
        raise InputError(
            f"--explain {count} is more than this model's {len(names)} reasons.", explain=[]
        )
    order = np.argsort(-credits, kind="stable")[:, :count]
    return {
        f"reason_{rank + 1}": [
            f"{names[part]} ({row[part]:+.2f})" if row[part] >= 0.005 else ""
            for row, part in zip(credits, ranked, strict=True)
        ]
        for rank, ranked in enumerate(order.T)
    }


def by_reason(model: Any, credits: Floats) -> pd.DataFrame:
    """The credits of `explain`, added up for each stretch, each patch and each other column."""
    schema = schema_of(model)
    columns, names = schema.columns, np.array(schema.columns, object)
    for own, part in schema.parts.items():
        block, places = part.readings, schema.readings_of(own)
        if block.structure not in ("curve", "image"):
            continue
        cut = _patches(places) if block.structure == "image" else _stretches(places, block, columns)
        # The name of a column says which block it is in, but that of a channel or a patch does not.
        prefix = f"{own}: " if own and (len(block.shape) > 1 or block.channels) else ""
        for piece, name in cut:
            names[piece] = prefix + name
    return pd.DataFrame(credits.T).groupby(names, sort=False).sum().T


def _stretches(places: Indices, block: Block, columns: list[str]) -> Iterator[tuple[Indices, str]]:
    """One channel goes by its columns' names, and several by the channel and the time."""
    length, times = block.shape[-1], times_of(block)
    for channel, line in zip(channel_names(block), places.reshape(-1, length), strict=True):
        for cut in _cuts(length, _STRETCHES):
            ends, prefix = [columns[place] for place in line[cut[[0, -1]]]], ""
            if len(block.shape) > 1 or block.channels:
                ends = [time_name(time, block.unit or "reading") for time in times[cut[[0, -1]]]]
                prefix = f"{channel}, "
            yield line[cut], prefix + " to ".join(dict.fromkeys(ends))


def _patches(places: Indices) -> Iterator[tuple[Indices, str]]:
    """Pixels count from 1, as in the table of importances."""
    for rows, cols in product(*(_cuts(side, _PATCHES_A_SIDE) for side in places.shape[:2])):
        name = f"rows {rows[0] + 1} to {rows[-1] + 1}, columns {cols[0] + 1} to {cols[-1] + 1}"
        yield places[np.ix_(rows, cols)], name


def _cuts(length: int, count: int) -> list[Indices]:
    return np.array_split(np.arange(length), min(count, length))
