"""The figures of a study, which the report and an export share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ksda.study.plots import curves, embedding, markers, quality
from ksda.study.plots.names import label, labels
from ksda.study.plots.style import MOST_IN_LEGEND
from ksda.study.report.canvas import Canvas
from ksda.study.results import Results

_NO_CAUSE = "Correlated ones share their credit, and this does not show a cause."
_NO_SEPARATION = "No separation was found, so any gap here may be luck."


class _Sketch(NamedTuple):
    name: str
    title: str
    caption: str
    paint: Callable[..., object]
    aspect: float = 0.85
    is_wide: bool = False


@dataclass(frozen=True, eq=False)
class Picture:
    name: str
    title: str
    caption: str
    is_wide: bool
    figure: Figure
    canvas: Canvas

    @cached_property
    def svg(self) -> bytes:
        return self.canvas.encode(self.figure, "svg")

    @property
    def pdf(self) -> bytes:
        return self.canvas.encode(self.figure, "pdf")


def pictures(results: Results) -> Iterator[Picture]:
    canvas = Canvas([*results.answers.classes, *results.columns.names])
    sketches = [*_scores(results), *_predictions(results)]
    if len(results.importances):
        sketches[1:1] = _importances(results)
    if results.novelty is not None:
        sketches.append(
            _Sketch(
                "novelty",
                "How far the batch lies from the training rows",
                "Of rows like the training rows, about 1 in 20 lies beyond the dashed line.",
                partial(quality.novelty, results.novelty, results.model.novelty_threshold_),
            )
        )
    for each in sorted(sketches, key=lambda sketch: not sketch.is_wide):  # so the rest pair up
        figure = canvas.draw(each.paint, each.aspect, is_wide=each.is_wide)
        yield Picture(each.name, each.title, each.caption, each.is_wide, figure, canvas)


def _has_many_classes(results: Results) -> bool:
    return len(results.answers.classes) > MOST_IN_LEGEND


def _scores(results: Results) -> Iterator[_Sketch]:
    model, answers = results.model, results.answers
    if not hasattr(model, "explained_variance_ratio_") or not results.members:
        return
    ratios: Any = model.explained_variance_ratio_
    paint: Callable[..., object]
    if results.is_new_batch:
        source = "The batch's rows, on the axes that the model learned from its training rows."
        points = np.asarray(model.transform(results.data))
        paint = partial(embedding.projected, points, answers.truth, answers.classes, ratios)
    else:
        source = (
            "Each row is placed by a fit that left it out, but the kernels and axes were chosen "
            "on all rows, which flatters the gaps."
        )
        paint = partial(embedding.scores, model, results.data.y)
    if len(ratios) == 1:
        key = "Large marks are the class means, and bars cover 95% of a class."
    elif len(answers.classes) > embedding.MOST_WITH_ELLIPSES:
        key = "Large marks are centres. So many classes part on later axes, if at all."
    else:
        key = "Large marks are centres, and ellipses hold about 95% of a class."
        key += " Dashed ones are subclasses." * bool(
            not results.is_new_batch and model.n_subclasses_.max() > 1
        )
        key += " Classes that overlap here may part on later axes." * (len(ratios) > 2)
    if not results.finding.separates and results.finding.level is not None:
        source, paint = f"{_NO_SEPARATION} {source}", partial(_with_warning, paint)
    is_wide = _has_many_classes(results)
    aspect = 0.6 if is_wide else 0.8
    yield _Sketch("scores", "How the classes separate", f"{source} {key}", paint, aspect, is_wide)


def _with_warning(paint: Callable[..., object], *, ax: Axes) -> None:
    """In the figure itself, which may travel without its caption."""
    paint(ax=ax)
    ax.figure.suptitle(_NO_SEPARATION, fontsize="medium")


def _predictions(results: Results) -> Iterator[_Sketch]:
    answers, classes = results.answers, results.answers.classes
    each_time = f" Each is counted in all {answers.n_repeats} repeats." * (answers.n_repeats > 1)
    remarks = each_time + " Only some classes are named." * (len(classes) > quality.MOST_TICKS)
    is_cramped = len(classes) > 5 and max(map(len, labels(classes))) > 12
    yield _Sketch(
        "confusion",
        "Which classes are confused",
        f"Held-out rows by their true and their predicted class. The diagonal is right.{remarks}",
        partial(quality.confusion_counts, answers.confusion, classes),
        0.7 if is_cramped and not _has_many_classes(results) else 0.9,
        is_cramped or _has_many_classes(results),
    )
    if answers.probabilities is None:
        return
    if len(answers.ranked_classes):
        shown = "Each class against all others."
        if len(classes) == 2 and results.positive is not None:
            shown = f"“{classes[results.positive]}” is the positive class."
        elif _has_many_classes(results):
            shown += " Those of lowest AUC are named, and the rest are grey."
        if results.unknown_classes:
            shown += " Classes that the model does not know have no curve."
        marks = "Marks show where the predictions lie, with 95% intervals."
        yield _Sketch(
            "roc",
            "Sensitivity against specificity",
            f"{shown} {marks} Guessing follows the dashed line.",
            partial(curves.roc, results),
        )
        yield _Sketch(
            "precision_recall",
            "Precision against sensitivity",
            f"{shown} {marks} Precision holds only where the classes are as common as here.",
            partial(curves.precision_recall, results),
        )
    yield _Sketch(
        "calibration",
        "Whether the probabilities can be trusted",
        "Points on the dashed line mean that a 70% answer is right 70% of the time. "
        "Points below it are overconfident.",
        partial(quality.reliability, answers),
    )


def _importances(analysis: Results) -> Iterator[_Sketch]:
    columns, table, shape = analysis.columns, analysis.importances, analysis.sample_shape
    readings, means = (
        table.loc[analysis.sample_columns],
        columns.class_means[:, analysis.sample_columns],
    )
    remarks = _NO_CAUSE
    if len(others := table.drop(readings.index)):
        remarks += (
            f" Other columns, led by “{others['column'].iloc[0]}”, have "
            f"{others['importance'].sum():.0%} of the importance."
        )
    if analysis.structure == "image":
        yield _Sketch(
            "importances",
            "Which pixels matter",
            f"The mean image, and how strongly the model responds to each pixel. {remarks}",
            partial(markers.over_an_image, readings, means, shape),
            float(np.clip(0.5 * shape[0] / shape[1] + 0.2, 0.4, 1)),
        )
        return
    if analysis.structure == "curve":
        unnamed = " So many classes are not named, and share colours." * _has_many_classes(analysis)
        yield _Sketch(
            "importances",
            "Which readings matter",
            "The class means; their departures from the mean of all classes; and how strongly the "
            f"model responds to each reading, with its range over the folds. {remarks}{unnamed}",
            partial(
                markers.along_a_curve,
                readings,
                means,
                analysis.data.classes,
                analysis.model._schema.blocks[0],
            ),
            0.5,
            is_wide=True,
        )
        return
    is_wide = any("…" in label(name) for name in table["column"].iloc[: markers.TOP])
    yield _Sketch(
        "importances",
        "Which features matter",
        f"How strongly the model responds to each, with its range over the folds. {_NO_CAUSE}",
        partial(markers.ranked, table, is_wide=is_wide),
        0.42 if is_wide else 0.85,
        is_wide,
    )
    two = [place for place in table.index[:20] if columns.numeric_features[place] >= 0][:2]
    if len(two) == 2 and analysis.finding.separates and not _has_many_classes(analysis):
        values = np.hstack([columns.features_of([place]) for place in two])
        names = [columns.names[place] for place in two]
        yield _Sketch(
            "leading_columns",
            "The two leading numeric features alone",
            "Their values as given. They were chosen on these rows, which flatters them.",
            partial(
                embedding.two_columns, values, analysis.data.labels, analysis.data.classes, names
            ),
            0.8,
        )
