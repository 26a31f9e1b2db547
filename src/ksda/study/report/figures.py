"""The figures of a study, which the report and an export share."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ksda.study.columns import Columns
from ksda.study.plots import curves, embedding, markers, quality
from ksda.study.plots.names import LONGEST_IN_LEGEND, label, labels
from ksda.study.plots.style import MOST_IN_LEGEND
from ksda.study.report import advice
from ksda.study.report.canvas import Canvas
from ksda.study.report.dots import Dots, Spot
from ksda.study.report.structure import is_sound
from ksda.study.results import Results
from ksda.study.samples import OUTLIER, ranked_samples

_NO_CAUSE = "Correlated ones share their credit, and this does not show a cause."
_NO_SEPARATION = "No separation was found, so any gap here may be luck."
_RED = "#9a3b00"


class Picture(NamedTuple):
    """A figure with its words. `paint` draws on an `ax`, and `aspect` is height over width.

    A wide figure could not be read on a phone, so `narrow` may give a `paint` and an `aspect` for
    a second drawing of it.
    """

    name: str
    title: str
    caption: str
    paint: Callable[..., object]
    aspect: float = 0.85
    is_wide: bool = False
    narrow: tuple[Callable[..., object], float] | None = None
    dots: Dots | None = None


class Plate(NamedTuple):
    """One drawing of a picture, as the page shows it."""

    svg: bytes
    spots: list[Spot]


class Gallery:
    """A study's pictures, drawn once and shared by its report and its export."""

    def __init__(self, results: Results) -> None:
        pictures = [*_scores(results), *_predictions(results)]
        if len(results.importances):
            warning = advice.on_markers(results)
            pictures[1:1] = [_with_warning(each, warning) for each in _importances(results)]
        # The wide ones go first, so that the narrow ones stand in pairs on the page.
        self.pictures = sorted(pictures, key=lambda each: not each.is_wide)
        ringed = [name for each in pictures if each.dots for name in each.dots.names]
        suspects = [check.column for check in results.checks]
        self.canvas = Canvas([*results.answers.classes, *results.columns.names, *ringed, *suspects])
        self.figures = {
            each.name: self.canvas.draw(each.paint, each.aspect, is_wide=each.is_wide)
            for each in self.pictures
        }
        self.svgs = self.encoded("svg")

    def encoded(self, kind: str) -> dict[str, bytes]:
        return {name: self.canvas.encode(figure, kind) for name, figure in self.figures.items()}

    @cached_property
    def plates(self) -> dict[str, list[Plate]]:
        """For each picture, the drawing that an export has, and then any narrow one."""
        plates = {}
        for each in self.pictures:
            plates[each.name] = [_plate(each, self.figures[each.name], self.svgs[each.name])]
            if each.is_wide and each.narrow:
                figure = self.canvas.draw(*each.narrow, is_wide=False)
                plates[each.name].append(_plate(each, figure, self.canvas.encode(figure, "svg")))
        return plates


def _plate(picture: Picture, figure: Figure, svg: bytes) -> Plate:
    return Plate(svg, picture.dots.spots(figure.axes[0]) if picture.dots else [])


def _has_many_classes(results: Results) -> bool:
    return len(results.answers.classes) > MOST_IN_LEGEND


def _scores(results: Results) -> Iterator[Picture]:
    model, answers = results.model, results.answers
    if not hasattr(model, "explained_variance_ratio_") or not results.members:
        return
    ratios: Any = model.explained_variance_ratio_
    project: Callable[..., Axes]
    if results.is_new_batch:
        source = "The batch's rows, on the axes that the model learned from its training rows."
        points = np.asarray(model.transform(results.data))
        dots = Dots(results, points, answers.truth)
        project = partial(embedding.projected, points, answers.truth, answers.classes, ratios)
    else:
        source = (
            "Each row is placed by a fit that left it out, but the kernels and axes were chosen "
            "on all rows, which flatters the gaps."
        )
        dots = Dots(results, np.asarray(model.held_out_embedding_), results.data.labels)
        project = partial(embedding.scores, model, results.data.y)

    def paint(*, ax: Axes) -> None:
        dots.ring(project(ax=ax))
        if legend := ax.get_legend():  # below the figure there is room for whole names
            names = labels(answers.classes, LONGEST_IN_LEGEND)
            for text, name in zip(legend.texts, names, strict=True):
                text.set_text(name)

    if len(ratios) == 1:
        key = "Large marks are the class means, and bars cover 95% of a class."
    elif len(answers.classes) > embedding.MOST_WITH_ELLIPSES:
        key = "Large marks are centres. So many classes part on later axes, if at all."
    else:
        key = "Large marks are centres, and ellipses hold about 95% of a class."
        if not results.is_new_batch and model.n_subclasses_.max() > 1:
            key += " Dashed ones are subclasses."
        key += " Classes that overlap here may part on later axes." * (len(ratios) > 2)
    key += " Rings mark outliers and labels in doubt." * bool(dots.names)
    key += " Of so many rows, only some are drawn." * (not dots.are_all_drawn)
    is_wide, caption = _has_many_classes(results), f"{source} {key}"
    picture = Picture("scores", "How the classes separate", caption, paint, 0.6 if is_wide else 0.8)
    picture = picture._replace(is_wide=is_wide, narrow=(paint, 0.9), dots=dots)
    yield _with_warning(picture, _NO_SEPARATION if advice.found_nothing(results) else "")


def _with_warning(picture: Picture, warning: str) -> Picture:
    """Put the warning in the figure itself too, since it may be copied without its caption."""
    if not warning:
        return picture

    def warned(paint: Callable[..., object], *, ax: Axes) -> None:
        ax.figure.suptitle(warning.replace("$", r"\$"), fontsize="medium", color=_RED, wrap=True)
        paint(ax=ax)

    narrow = picture.narrow and (partial(warned, picture.narrow[0]), picture.narrow[1])
    caption = f"{warning} {picture.caption}"
    return picture._replace(caption=caption, paint=partial(warned, picture.paint), narrow=narrow)


def _predictions(results: Results) -> Iterator[Picture]:
    answers, classes = results.answers, results.answers.classes
    each_time = f" Each is counted in all {answers.n_repeats} repeats." * (answers.n_repeats > 1)
    remarks = each_time + " Only some classes are named." * (len(classes) > quality.MOST_TICKS)
    is_cramped = len(classes) > 5 and max(map(len, labels(classes))) > 12
    yield Picture(
        "confusion",
        "Which classes are confused",
        f"Held-out rows by their true and their predicted class. The diagonal is right.{remarks}",
        partial(quality.confusion_counts, answers.confusion, classes),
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
            partial(curves.roc, results),
        )
        yield Picture(
            "precision_recall",
            "Precision against sensitivity",
            f"{shown} {marks} Precision holds only where the classes are as common as here.",
            partial(curves.precision_recall, results),
        )
    if answers.probabilities is not None:
        yield Picture(
            "calibration",
            "Whether the probabilities can be trusted",
            "Points on the dashed line mean that a 70% answer is right 70% of the time. "
            "Points below it are overconfident.",
            partial(quality.reliability, answers),
        )
    if results.is_new_batch and results.novelty is not None:
        yield Picture(
            "novelty",
            "How far the batch lies from the training rows",
            "Of rows like the training rows, about 1 in 20 lies beyond the dashed line.",
            partial(quality.novelty, results.novelty, 1),
        )


def _without_outliers(results: Results) -> tuple[Columns, str]:
    """One outlier could swamp a class's mean, or squeeze all other rows into a dot."""
    samples, data = ranked_samples(results), results.data
    kept = np.delete(np.arange(data.n_rows), samples.index[samples["flag"] == OUTLIER])
    if len(kept) == data.n_rows or len(np.unique(data.labels[kept])) < len(data.classes):
        return results.columns, ""
    return Columns(data.take(kept)), " Outliers are not drawn."


def _importances(results: Results) -> Iterator[Picture]:
    columns, left_out = _without_outliers(results)
    table, data = results.importances, columns.data
    readings = table.loc[results.sample_columns]
    means = columns.class_means[:, results.sample_columns]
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
            partial(markers.over_an_image, readings, means, shape),
            float(np.clip(0.5 * shape[0] / shape[1] + 0.2, 0.4, 1)),
        )
        return
    if results.structure == "curve":
        block = results.model._schema.main_block
        unnamed = " So many classes are not named, and share colours." * _has_many_classes(results)
        if is_sound(results.model._schema):
            remarks = f"A reading is the sound's loudness, as log power, at one time. {remarks}"
        paint = partial(markers.along_a_curve, readings, means, data.classes, block)
        yield Picture(
            "importances",
            "Which readings matter",
            "The class means; their departures from the mean of all classes; and how strongly the "
            f"model responds to each reading, with its range over the folds. {remarks}{unnamed}",
            paint,
            0.5,
            is_wide=True,
            narrow=(paint, 1.05),
        )
        return
    is_wide = any("…" in label(name) for name in table["column"].iloc[: markers.TOP])
    yield Picture(
        "importances",
        "Which features matter",
        f"How strongly the model responds to each, with its range over the folds. {_NO_CAUSE}",
        partial(markers.ranked, table, is_wide=is_wide),
        0.42 if is_wide else 0.85,
        is_wide,
        narrow=(partial(markers.ranked, table, is_wide=False), 0.85),
    )
    two = [place for place in table.index[:20] if columns.numeric_features[place] >= 0][:2]
    if len(two) == 2 and results.finding.separates and not _has_many_classes(results):
        values = np.hstack([columns.features_of([place]) for place in two])
        names = [columns.names[place] for place in two]
        yield Picture(
            "leading_columns",
            "The two leading numeric features alone",
            "Their values as given. They were chosen on these rows, which flatters them."
            + left_out,
            partial(embedding.two_columns, values, data.labels, data.classes, names),
            0.8,
        )
