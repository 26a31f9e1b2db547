"""Which figures a study has, and their shapes. The page and an export share them.

charts.py and scatter.py do the drawing, and templates/captions.txt has the words.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ksda.data.prepared import Prepared
from ksda.report import charts, scatter
from ksda.report.canvas import LONGEST_IN_LEGEND, MOST_IN_LEGEND, Canvas, short_name, short_names
from ksda.report.scatter import Dots, Spot
from ksda.report.wording import on_markers
from ksda.study.checks import MOST_LEVELS, subgroups_of
from ksda.study.columns import class_means, column_names, features_of, numeric_features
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


class Plate(NamedTuple):
    """One drawing of a picture, as the page shows it."""

    svg: bytes
    spots: list[Spot]


class Gallery:
    """A study's pictures by name, drawn once and shared by its report and its export."""

    def __init__(self, pictures: list[Picture], texts: Iterable[object]) -> None:
        """The fonts must cover every text of the user's that a figure may show."""
        self.pictures = {each.name: each for each in pictures}
        ringed = [name for each in pictures if each.dots for name in each.dots.names]
        self.canvas = Canvas([*texts, *ringed])
        self.figures = {each.name: self._draw(each, each.aspect, each.is_wide) for each in pictures}
        self.svgs = {name: self.canvas.encode(each, "svg") for name, each in self.figures.items()}

    @classmethod
    def of(cls, results: Results) -> Self:
        markers = _markers(results) if len(results.importances) else []
        warned = [each._replace(warning=on_markers(results)) for each in markers]
        names = [*results.answers.classes, *column_names(results.data), *results.subgroups["level"]]
        return cls([*_scores(results), *warned, *_predictions(results)], names)

    def _draw(self, picture: Picture, aspect: float, is_wide: bool) -> Figure:
        return self.canvas.draw(picture.paint, aspect, is_wide=is_wide, warning=picture.warning)

    @cached_property
    def plates(self) -> dict[str, list[Plate]]:
        """For each picture, the drawing that an export has, and then any narrow one."""
        plates = {}
        for name, each in self.pictures.items():
            plates[name] = [_plate(each, self.figures[name], self.svgs[name])]
            if each.is_wide and each.narrow_aspect:
                figure = self._draw(each, each.narrow_aspect, is_wide=False)
                plates[name].append(_plate(each, figure, self.canvas.encode(figure, "svg")))
        return plates


def _plate(picture: Picture, figure: Figure, svg: bytes) -> Plate:
    return Plate(svg, picture.dots.spots(figure.axes[0]) if picture.dots else [])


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
        project = partial(scatter.scores, model, results.data.y)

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
    if results.is_new_batch and results.novelty is not None:
        yield Picture("novelty", partial(charts.novelty, results.novelty))


def _batches_with_curves(results: Results) -> dict[str, Answers]:
    """The answers of each batch that holds several classes, unless there are too many to draw."""
    if results.data.batch is None:
        return {}
    parts = subgroups_of(results.answers, results.data.batch)
    found = {name: part for name, part in parts if len(part.ranked_classes)}
    return found if 1 < len(found) <= MOST_LEVELS else {}


# --- What the model relies on: columns, readings or pixels ---


def _without_outliers(results: Results) -> Prepared:
    """One outlier could swamp a class's mean, or squeeze all other rows into a dot.

    They stay if some class has no other rows.
    """
    samples, data = results.samples, results.data
    kept = np.delete(np.arange(data.n_rows), samples.index[samples["flag"] == OUTLIER])
    if len(kept) == data.n_rows or len(np.unique(data.labels[kept])) < len(data.classes):
        return data
    return data.changed(blocks={}).take(kept)


def _markers(results: Results) -> Iterator[Picture]:
    """The importances as a map for images, along the axis for curves, and else as bars."""
    data, table = _without_outliers(results), results.importances
    of_rows = partial(Picture, omits_outliers=data is not results.data)
    if results.structure not in ("curve", "image"):
        # A wide figure has room for names that would be cut short in a narrow one.
        is_wide = any("…" in short_name(name) for name in table["column"].iloc[: charts.TOP])
        paint, aspect = partial(charts.ranked, table), 0.42 if is_wide else 0.85
        yield Picture("importances", paint, aspect, is_wide, narrow_aspect=0.85)
        leading = table.index[:20]
        two = leading[numeric_features(data.schema)[leading] >= 0][:2]
        if len(two) == 2 and results.finding.separates and not _has_many_classes(results):
            values = np.hstack([features_of(data, [place]) for place in two])
            names = table.loc[two, "column"].tolist()
            paint = partial(scatter.two_columns, values, data.labels, data.classes, names)
            yield of_rows("leading_columns", paint, aspect=0.8)
        return
    readings = table.loc[results.sample_columns]
    means = class_means(data)[:, results.sample_columns]
    if results.structure == "image":
        shape = results.model.sample_shape_
        aspect = float(np.clip(0.5 * shape[0] / shape[1] + 0.2, 0.4, 1))  # two stand side by side
        yield of_rows("importances", partial(charts.over_an_image, readings, means, shape), aspect)
    else:
        block = results.form.schema.first.readings
        paint = partial(charts.along_a_curve, readings, means, data.classes, block)
        yield of_rows("importances", paint, aspect=0.5, is_wide=True, narrow_aspect=1.05)
