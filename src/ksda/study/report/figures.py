"""The figures of a study, which the report and an export share."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ksda.study.plots import curves, embedding, quality
from ksda.study.plots.names import LONGEST_IN_LEGEND, labels
from ksda.study.report import advice
from ksda.study.report.canvas import Canvas
from ksda.study.report.dots import Dots, Spot
from ksda.study.report.marker_pictures import marker_pictures
from ksda.study.report.picture import Picture, has_many_classes, with_warning
from ksda.study.results import Results

_NO_SEPARATION = "No separation was found, so any gap here may be luck."


class Plate(NamedTuple):
    """One drawing of a picture, as the page shows it."""

    svg: bytes
    spots: list[Spot]


class Gallery:
    """A study's pictures, drawn once and shared by its report and its export."""

    def __init__(self, results: Results) -> None:
        pictures = [*_scores(results), *marker_pictures(results), *_predictions(results)]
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
    is_wide, caption = has_many_classes(results), f"{source} {key}"
    picture = Picture("scores", "How the classes separate", caption, paint, 0.6 if is_wide else 0.8)
    picture = picture._replace(is_wide=is_wide, narrow=(paint, 0.9), dots=dots)
    yield with_warning(picture, _NO_SEPARATION if advice.found_nothing(results) else "")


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
        0.7 if is_cramped and not has_many_classes(results) else 0.9,
        is_cramped or has_many_classes(results),
    )
    if answers.probabilities is not None and len(answers.ranked_classes):
        shown = "Each class against all others."
        if len(classes) == 2 and results.positive is not None:
            shown = f"“{classes[results.positive]}” is the positive class."
        elif has_many_classes(results):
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
