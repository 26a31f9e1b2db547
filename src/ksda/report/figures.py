"""The report's plots, as PNG images."""

import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ksda import plots
from ksda.data.training_set import class_quotas
from ksda.estimators.kda import KSDA
from ksda.evaluation.analysis import Analysis
from ksda.plots.style import colour, label, prepared
from ksda.representations.scalings import ColumnStatistics

_ROWS = 1000


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    png: bytes


def render(
    draw: Callable[..., object], size: tuple[float, float] = (6.2, 4.5), kind: str = "png"
) -> bytes:
    figure, buffer = Figure(size, dpi=130, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure.savefig(buffer, format=kind, bbox_inches="tight")
    return buffer.getvalue()


def pictures(analysis: Analysis) -> Iterator[Picture]:
    data, model, test = analysis.data, analysis.model, analysis.assessment
    classes = model.classes_
    shape = (
        "Large marks are the class means, and bars cover 95% of a class."
        if len(model.explained_variance_ratio_) == 1
        else "Large marks are centres, ellipses hold about 95% of a class, and dashed ones are "
        "subclasses. Classes that overlap here may part on later axes."
    )
    yield Picture(
        "How the classes separate",
        f"Each row is placed by a model that did not see its label. {shape}",
        render(partial(plots.scores, model, data.y)),
    )
    yield Picture(
        "Which classes are confused",
        "Held-out rows by their true and their predicted class. The diagonal is right.",
        render(partial(plots.confusion, classes[test.truth], classes[test.predicted])),
    )
    by_structure: dict[str, tuple[str, Callable[..., object]]] = {
        "image": ("pixels", partial(_pixel_importances, model)),
        "curve": ("readings", partial(_curve_importances, analysis)),
        "table": ("features", partial(plots.importances, analysis.importances)),
    }
    parts, draw = by_structure[model.structure_]
    yield Picture(
        f"Which {parts} matter",
        "How strongly the model responds to each. Correlated ones share their credit, and this "
        "does not show a cause.",
        render(draw),
    )
    if test.probabilities is not None:
        yield Picture(
            "Whether the probabilities can be trusted",
            "Points on the dashed line mean that a 70% answer is right 70% of the time. "
            "Points below it are overconfident.",
            render(
                partial(plots.calibration, classes[test.truth], test.probabilities, classes=classes)
            ),
        )
    yield from _from_a_sample(analysis)


def _from_a_sample(analysis: Analysis) -> Iterator[Picture]:
    data, random = analysis.data, np.random.default_rng(0)
    labels = np.searchsorted(analysis.model.classes_, data.y)
    quotas = enumerate(class_quotas(np.bincount(labels), _ROWS))
    rows = np.sort(
        np.concatenate([random.permutation(np.flatnonzero(labels == c))[:n] for c, n in quotas])
    )
    X, y = data.encoder.fill(np.array(data.X[rows])), data.y[rows]
    if not np.ptp(X, axis=0).any():
        return
    shares = analysis.model.feature_importances_[data.encoder.source_places]
    leading = np.argsort(-shares, kind="stable")[:2]
    if len(leading) == 2 and np.ptp(X[:, leading], axis=0).all():
        two = pd.DataFrame(X[:, leading], columns=[data.encoder.features[i] for i in leading])
        yield Picture(
            "The two leading features alone",
            "Shading shows the class given by a separate model of just these two features.",
            render(partial(plots.decision_regions, KSDA().fit(two, y), two, y)),
        )
    yield Picture(
        "The kernel width",
        "The homoscedastic criterion on standardised features. It peaks where classes, or their "
        "subclasses, are alike in shape and far apart.",
        render(partial(plots.criterion, ColumnStatistics(X).standard()(X), y)),
    )


def _curve_importances(analysis: Analysis, ax: Axes) -> None:
    shares, names = analysis.model.feature_importances_, analysis.data.encoder.columns
    ax = prepared(ax)
    ax.fill_between(range(len(shares)), 100 * shares, color=colour(0), linewidth=0.6)
    for border in range(0, len(shares), analysis.model.sample_shape_[-1])[1:]:
        ax.axvline(border - 0.5, color="grey", linewidth=0.8)
    ticks = np.unique(np.linspace(0, len(shares) - 1, 6).astype(int))
    ax.set_xticks(ticks, [label(names[tick]) for tick in ticks], rotation=30, ha="right")
    ax.set(xlabel="Column", ylabel="Share of the model's sensitivity (%)", ylim=(0, None))


def _pixel_importances(model: KSDA, ax: Axes) -> None:
    shares = model.feature_importances_.reshape(*model.sample_shape_[:2], -1).sum(axis=2)
    ax.figure.colorbar(
        ax.imshow(shares, cmap="cividis"), ax=ax, label="Share of the model's sensitivity"
    )
    ax.set_axis_off()
