"""Which figures a study has, and their shapes. The page and an export share them.

charts.py and scatter.py do the drawing, and each study's captions.txt has the words.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import get_cachedir
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from ksda.data.prepared import Prepared
from ksda.data.schema import Schema
from ksda.estimators.base import schema_of
from ksda.report import charts, genuine, scatter
from ksda.report.canvas import LONGEST_IN_LEGEND, MOST_IN_LEGEND, Canvas, short_name, short_names
from ksda.report.scatter import Dots
from ksda.report.wording import on_markers, users_names
from ksda.study import columns
from ksda.study.checks import MOST_LEVELS, subgroups_of
from ksda.study.genuine import Trial
from ksda.study.metrics import Answers
from ksda.study.results import OUTLIER, Results


class Picture(NamedTuple):
    """How to draw a figure. `paint` draws on an `ax`, and `aspect` is height over width.

    A wide figure could not be read on a phone, so the page draws it again at `narrow_aspect`, if it
    has one. A `warning` is shown in the figure, and also opens its caption.
    """

    name: str
    paint: Callable[[Axes], object]
    aspect: float = 0.85
    is_wide: bool = False
    narrow_aspect: float | None = None
    warning: str = ""
    dots: Dots | None = None
    omits_outliers: bool = False


class Gallery:
    """A study's pictures by name, drawn once and shared by its report and its export."""

    def __init__(self, results: Results | Trial) -> None:
        texts = users_names(results)  # the fonts must cover all that a figure may show
        if isinstance(results, Trial):
            pictures = [*_of_one_class(results)]
        else:
            pictures = [*_scores(results), *_markers(results), *_predictions(results)]
            texts.extend(results.subgroups["level"])
        texts.extend(name for each in pictures if each.dots for name in each.dots.names)
        self.canvas, self.pictures = Canvas(texts), {each.name: each for each in pictures}
        self.figures = {each.name: self._draw(each, each.aspect, each.is_wide) for each in pictures}
        self.svgs = {name: self.canvas.encode(each, "svg") for name, each in self.figures.items()}

    def _draw(self, picture: Picture, aspect: float, is_wide: bool) -> Figure:
        return self.canvas.draw(picture.paint, aspect, is_wide=is_wide, warning=picture.warning)

    @cached_property
    def drawings(self) -> dict[str, list[tuple[Figure, bytes]]]:
        """For the page: each picture's figure and SVG as in an export, and then any narrow one."""
        drawings = {name: [(self.figures[name], svg)] for name, svg in self.svgs.items()}
        for name, each in self.pictures.items():
            if each.is_wide and each.narrow_aspect:
                figure = self._draw(each, each.narrow_aspect, is_wide=False)
                drawings[name].append((figure, self.canvas.encode(figure, "svg")))
        return drawings

    def files(self) -> dict[str, bytes]:
        """For an export: each figure as SVG and as PDF, by the file's name."""
        if letters := self.canvas.undrawable:
            warnings.warn(
                f"No installed font has {letters[:10]!r}, so the PDF figures show boxes there. The "
                "SVG figures take their letters from the viewer's fonts. After you install a font, "
                f"clear Matplotlib's font cache: delete fontlist-*.json in {get_cachedir()}.",
                stacklevel=4,
            )
        pdfs = {f"{name}.pdf": self.canvas.encode(own, "pdf") for name, own in self.figures.items()}
        return pdfs | {f"{name}.svg": svg for name, svg in self.svgs.items()}


def _has_many_classes(results: Results) -> bool:
    """Whether there are more classes than colours."""
    return len(results.answers.classes) > MOST_IN_LEGEND


# --- The rows, and the answers for them ---

_NO_SEPARATION = "No separation was found, so any gap here may be luck."


def _scores(results: Results) -> Iterator[Picture]:
    """The rows on the first discriminant axes: a new batch's, or else the training rows."""
    model, answers = results.model, results.answers
    if not results.members:  # only the kernel models have held-out axes
        return
    ratios = model.explained_variance_ratio_
    project: Callable[..., Axes]
    if results.is_new_batch:
        points = np.asarray(model.transform(results.data))
        dots = Dots(results, points, answers.truth)
        project = partial(scatter.projected, points, answers.truth, answers.classes, ratios)
    else:
        dots = Dots(results, np.asarray(model.held_out_embedding_), results.data.labels)
        project = partial(scatter.held_out, model, results.data.labels)

    def paint(ax: Axes) -> None:
        dots.ring(project(ax=ax))
        if legend := ax.get_legend():  # below the figure there is room for whole names
            names = short_names(answers.classes, LONGEST_IN_LEGEND)
            for text, name in zip(legend.texts, names, strict=True):
                text.set_text(name)

    is_wide = _has_many_classes(results)
    warning = _NO_SEPARATION if results.found_nothing else ""
    aspect = 0.6 if is_wide else 0.8
    yield Picture("scores", paint, aspect, is_wide, narrow_aspect=0.9, warning=warning, dots=dots)


def _predictions(results: Results) -> Iterator[Picture]:
    """The figures of the held-out answers. Most need probabilities, which some estimators lack."""
    answers, classes, is_many = results.answers, results.answers.classes, _has_many_classes(results)
    # Many long names would leave no room for the cells in one of a journal's columns.
    is_cramped = len(classes) > 5 and max(map(len, short_names(classes))) > 12
    aspect = 0.7 if is_cramped and not is_many else 0.9
    paint = partial(charts.confusion_counts, answers.confusion, classes)
    yield Picture("confusion", paint, aspect, is_wide=is_cramped or is_many)
    if answers.probabilities is not None and len(answers.ranked_classes):
        yield Picture("roc", partial(charts.roc, results))
        if batches := _batches_with_curves(results):
            yield Picture("roc_batches", partial(charts.roc_of_batches, batches, results.positive))
        yield Picture("precision_recall", partial(charts.precision_recall, results))
    if answers.probabilities is not None and len(classes) == 2 and results.positive is not None:
        yield Picture("calibration", partial(charts.risks, results, results.positive))
    elif answers.probabilities is not None:
        confidence = answers.scores[np.arange(len(answers.predicted)), answers.predicted]
        paint = partial(charts.reliability, confidence, answers.hits, answers.n_units)
        yield Picture("calibration", partial(paint, weights=answers.weights))
    if results.is_new_batch and results.answers.novelty is not None:
        yield Picture("novelty", partial(charts.novelty, results.answers.novelty))


def _batches_with_curves(results: Results) -> dict[str, Answers]:
    """The answers of each batch that holds several classes, unless there are too many to draw."""
    if results.data.batch is None:
        return {}
    parts = subgroups_of(results.answers, results.data.batch)
    found = {name: part for name, part in parts if len(part.ranked_classes)}
    return found if 1 < len(found) <= MOST_LEVELS else {}


# --- What the model relies on: columns, readings or pixels ---

_MOST_BARS = 15
# By the figure's name, what its axis is called: below bars, and beside a curve or an image.
_TITLES = {
    "importances": ("Importance", "Importance (%)"),
    "differences": ("Share of the distance", "Share (%)"),
}


def _without_outliers(results: Results) -> Prepared:
    """One outlier could swamp a class's mean, or squeeze all other rows into a dot.

    They stay if some class has no other rows.
    """
    samples, data = results.samples, results.data
    kept = np.delete(np.arange(data.n_rows), samples.index[samples["flag"] == OUTLIER])
    if len(kept) == data.n_rows or len(np.unique(data.labels[kept])) < len(data.classes):
        return data
    return data.features_alone().take(kept)


def _markers(results: Results) -> Iterator[Picture]:
    """The importances, and for a table the rows on its two leading columns of numbers."""
    if not len(table := results.importances):
        return
    data, is_table = _without_outliers(results), results.structure not in ("curve", "image")
    are_omitted, warning = data is not results.data, on_markers(results)
    picture = _of_columns("importances", table, data, None if is_table else results.form.schema)
    yield picture._replace(warning=warning, omits_outliers=are_omitted and not is_table)
    leading = table.index[:20]
    two = leading[columns.numeric_features(data.schema)[leading] >= 0][:2]
    if is_table and len(two) == 2 and results.finding.separates and not _has_many_classes(results):
        values = np.hstack([columns.features_of(data, [place]) for place in two])
        rows: Any = {"points": values, "labels": data.labels, "classes": data.classes}
        paint = partial(scatter.scatter_classes, **rows, titles=table.loc[two, "column"])
        yield Picture("leading_columns", paint, aspect=0.8, omits_outliers=are_omitted)


def _of_columns(name: str, table: DataFrame, data: Prepared, schema: Schema | None) -> Picture:
    """Each column's `importance`: over an image, along a curve or, without a schema, as bars.

    The table's index holds the columns' places.
    """
    of_bars, of_readings = _TITLES[name]
    if schema is None:
        table = table.sort_values("importance", ascending=False, kind="stable")[:_MOST_BARS]
        # A wide figure has room for names that would be cut short in a narrow one.
        is_wide = any("…" in short_name(name) for name in table["column"])
        paint, aspect = partial(charts.ranked, table, of_bars), 0.42 if is_wide else 0.85
        return Picture(name, paint, aspect, is_wide, narrow_aspect=0.85)
    block, places = schema.first.readings, schema.sample_columns
    means = DataFrame(columns.class_means(data)[:, places], data.classes)
    chart = charts.over_an_image if schema.structure == "image" else charts.along_a_curve
    paint = partial(chart, table.loc[places], means, block, of_readings)
    if schema.structure == "image":  # two stand side by side
        return Picture(name, paint, np.clip(0.5 * block.shape[0] / block.shape[1] + 0.2, 0.4, 1))
    return Picture(name, paint, aspect=0.5, is_wide=True, narrow_aspect=1.05)


# --- The study of one class ---


def _of_one_class(trial: Trial) -> Iterator[Picture]:
    is_wide = len(trial.data.classes) > MOST_IN_LEGEND / 2
    yield Picture("acceptance", partial(charts.acceptance, trial), 0.5 if is_wide else 0.8, is_wide)
    if len(trial.explained):
        table = genuine.differences(trial).rename(columns={"share": "importance"})
        schema = None if trial.model.structure_ == "table" else schema_of(trial.model)
        yield _of_columns("differences", table, trial.data, schema)
