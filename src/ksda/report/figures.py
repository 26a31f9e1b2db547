"""Which figures a study has, with their shapes and captions. The page and an export share them.

charts.py and scatter.py do the drawing. A caption says how to read its figure and what flatters it,
since it may be copied into a manuscript as it is.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ksda.data.schema import Prepared
from ksda.report import charts, scatter
from ksda.report.canvas import LONGEST_IN_LEGEND, MOST_IN_LEGEND, Canvas, short_name, short_names
from ksda.report.scatter import Dots, Spot
from ksda.report.wording import on_markers
from ksda.study.columns import class_means, column_names, features_of, numeric_features
from ksda.study.results import OUTLIER, Results


class Picture(NamedTuple):
    """A figure with its words. `paint` draws on an `ax`, and `aspect` is height over width.

    A wide figure could not be read on a phone, so the page draws it again at `narrow_aspect`, if it
    has one. A `warning` is shown in the figure, and also opens its caption.
    """

    name: str
    title: str
    caption: str
    paint: Callable[[Axes], object]
    aspect: float = 0.85
    is_wide: bool = False
    narrow_aspect: float | None = None
    warning: str = ""
    dots: Dots | None = None

    @property
    def full_caption(self) -> str:
        return f"{self.warning} {self.caption}".strip()


class Plate(NamedTuple):
    """One drawing of a picture, as the page shows it."""

    svg: bytes
    spots: list[Spot]


class Gallery:
    """A study's pictures by name, drawn once and shared by its report and its export."""

    def __init__(self, results: Results) -> None:
        markers = _markers(results) if len(results.importances) else []
        warned = [each._replace(warning=on_markers(results)) for each in markers]
        pictures = [*_scores(results), *warned, *_predictions(results)]
        self.pictures = {each.name: each for each in pictures}
        # The fonts must cover every text of the user's that a figure may show.
        ringed = [name for each in pictures if each.dots for name in each.dots.names]
        names = [*results.answers.classes, *column_names(results.data), *ringed]
        self.canvas = Canvas([*names, *results.unsettled])
        self.figures = {each.name: self._draw(each, each.aspect, each.is_wide) for each in pictures}
        self.svgs = {name: self.canvas.encode(each, "svg") for name, each in self.figures.items()}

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
        source = "The batch's rows, on the axes that the model learned from its training rows."
        points = np.asarray(model.transform(results.data))
        dots = Dots(results, points, answers.truth)
        project = partial(scatter.projected, points, answers.truth, answers.classes, ratios)
    else:
        source = (
            "Each row is placed by a fit that left it out, but the kernels and axes were chosen "
            "on all rows, which flatters the gaps."
        )
        dots = Dots(results, np.asarray(model.held_out_embedding_), results.data.labels)
        project = partial(scatter.scores, model, results.data.y)

    def paint(ax: Axes) -> None:
        dots.ring(project(ax=ax))
        if legend := ax.get_legend():  # below the figure there is room for whole names
            names = short_names(answers.classes, LONGEST_IN_LEGEND)
            for text, name in zip(legend.texts, names, strict=True):
                text.set_text(name)

    if len(ratios) == 1:
        key = "Large marks are the class means, and bars cover 95% of a class."
    elif len(answers.classes) > scatter.MOST_WITH_ELLIPSES:
        key = "Large marks are centres. So many classes part on later axes, if at all."
    else:
        key = "Large marks are centres, and ellipses hold about 95% of a class."
        if not results.is_new_batch and model.n_subclasses_.max() > 1:
            key += " Dashed ones are subclasses."
        if len(ratios) > 2:
            key += " Classes that overlap here may part on later axes."
    if dots.names:
        key += " Rings mark outliers and labels in doubt."
    if not dots.are_all_drawn:
        key += " Of so many rows, only some are drawn."
    is_wide = _has_many_classes(results)
    yield Picture(
        "scores",
        "How the classes separate",
        f"{source} {key}",
        paint,
        aspect=0.6 if is_wide else 0.8,
        is_wide=is_wide,
        narrow_aspect=0.9,
        warning=_NO_SEPARATION if results.found_nothing else "",
        dots=dots,
    )


def _predictions(results: Results) -> Iterator[Picture]:
    """The figures of the held-out answers. Most need probabilities, which some estimators lack."""
    answers, classes, remarks = results.answers, results.answers.classes, ""
    if answers.n_repeats > 1:
        remarks = f" Each is counted in all {answers.n_repeats} repeats."
    if len(classes) > charts.MOST_TICKS:
        remarks += " Only some classes are named."
    # Many long names would leave no room for the cells in one of a journal's columns.
    is_cramped = len(classes) > 5 and max(map(len, short_names(classes))) > 12
    yield Picture(
        "confusion",
        "Which classes are confused",
        f"Held-out rows by their true and their predicted class. The diagonal is right.{remarks}",
        partial(charts.confusion_counts, answers.confusion, classes),
        0.7 if is_cramped and not _has_many_classes(results) else 0.9,
        is_cramped or _has_many_classes(results),
    )
    if answers.probabilities is not None and len(answers.ranked_classes):
        shown = "Each class against all others."
        if len(classes) == 2 and results.positive is not None:
            shown = f"“{classes[results.positive]}” is the positive class."
        elif _has_many_classes(results):
            shown += " Those of lowest AUC are named, and the rest are grey."
        if results.unknown_classes:
            shown += " Classes that the model does not know have no curve."
        marks = "Marks show where the predictions lie, with 95% intervals."
        yield Picture(
            "roc",
            "Sensitivity against specificity",
            f"{shown} {marks} Guessing follows the dashed line.",
            partial(charts.roc, results),
        )
        yield Picture(
            "precision_recall",
            "Precision against sensitivity",
            f"{shown} {marks} Precision holds only where the classes are as common as here.",
            partial(charts.precision_recall, results),
        )
    if answers.probabilities is not None:
        confidence = answers.scores[np.arange(len(answers.predicted)), answers.predicted]
        yield Picture(
            "calibration",
            "Whether the probabilities can be trusted",
            "Points on the dashed line mean that a 70% answer is right 70% of the time. "
            "Points below it are overconfident.",
            partial(charts.reliability, confidence, answers.hits, len(np.unique(answers.units))),
        )
    if results.is_new_batch and results.novelty is not None:
        yield Picture(
            "novelty",
            "How far the batch lies from the training rows",
            "Of rows like the training rows, about 1 in 20 lies beyond the dashed line.",
            partial(charts.novelty, results.novelty),
        )


# --- What the model relies on: columns, readings or pixels ---

_NO_CAUSE = "Correlated ones share their credit, and this does not show a cause."


def _without_outliers(results: Results) -> tuple[Prepared, str]:
    """One outlier could swamp a class's mean, or squeeze all other rows into a dot."""
    samples, data = results.samples, results.data
    kept = np.delete(np.arange(data.n_rows), samples.index[samples["flag"] == OUTLIER])
    if len(kept) == data.n_rows or len(np.unique(data.labels[kept])) < len(data.classes):
        return data, ""
    return data.changed(blocks={}).take(kept), " Outliers are not drawn."


def _markers(results: Results) -> Iterator[Picture]:
    """The importances as a map for images, along the axis for curves, and else as bars."""
    (data, left_out), table = _without_outliers(results), results.importances
    readings = table.loc[results.sample_columns]
    means = class_means(data)[:, results.sample_columns]
    remarks = _NO_CAUSE + left_out
    if len(others := table.drop(readings.index)):
        remarks += (
            f" Other columns, led by “{others['column'].iloc[0]}”, have "
            f"{others['importance'].sum():.0%} of the importance."
        )
    if results.structure == "image":
        shape = results.model.sample_shape_
        yield Picture(
            "importances",
            "Which pixels matter",
            f"The mean image, and how strongly the model responds to each pixel. {remarks}",
            partial(charts.over_an_image, readings, means, shape),
            float(np.clip(0.5 * shape[0] / shape[1] + 0.2, 0.4, 1)),
        )
        return
    if results.structure == "curve":
        block = results.form.schema.first.readings
        if _has_many_classes(results):
            remarks += " So many classes are not named, and share colours."
        if results.form.recordings == "sounds":
            remarks = f"A reading is the sound's loudness, as log power, at one time. {remarks}"
        yield Picture(
            "importances",
            "Which readings matter",
            "The class means; their departures from the mean of all classes; and how strongly the "
            f"model responds to each reading, with its range over the folds. {remarks}",
            partial(charts.along_a_curve, readings, means, data.classes, block),
            aspect=0.5,
            is_wide=True,
            narrow_aspect=1.05,
        )
        return
    # A wide figure has room for names that would be cut short in a narrow one.
    is_wide = any("…" in short_name(name) for name in table["column"].iloc[: charts.TOP])
    yield Picture(
        "importances",
        "Which features matter",
        f"How strongly the model responds to each, with its range over the folds. {_NO_CAUSE}",
        partial(charts.ranked, table),
        0.42 if is_wide else 0.85,
        is_wide,
        narrow_aspect=0.85,
    )
    leading = table.index[:20]
    two = leading[numeric_features(data.schema)[leading] >= 0][:2]
    if len(two) == 2 and results.finding.separates and not _has_many_classes(results):
        values = np.hstack([features_of(data, [place]) for place in two])
        names = table.loc[two, "column"].tolist()
        yield Picture(
            "leading_columns",
            "The two leading numeric features alone",
            "Their values as given. They were chosen on these rows, which flatters them."
            + left_out,
            partial(scatter.two_columns, values, data.labels, data.classes, names),
            0.8,
        )
