"""The study of a one-class model as figures, a page and an export."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from ksda.estimators.base import schema_of
from ksda.report import charts
from ksda.report.canvas import MOST_IN_LEGEND, area, look, short_names
from ksda.report.figures import Gallery, Picture
from ksda.report.genuine import cautions, differences, method_of, samples, verdict, what_was_found
from ksda.report.page import isolator, one_line, templates, write_export
from ksda.study.columns import class_means, column_names
from ksda.study.genuine import ACCEPTED, REJECTED, Trial

# --- Figures ---


def gallery_of(trial: Trial) -> Gallery:
    is_wide = len(trial.data.classes) > MOST_IN_LEGEND / 2
    aspect = 0.5 if is_wide else 0.8
    pictures = [Picture("acceptance", partial(_acceptance, trial), aspect, is_wide)]
    if len(trial.explained):
        is_curve = trial.model.structure_ == "curve"
        shape: Any = {"aspect": 0.5, "is_wide": True, "narrow_aspect": 1.05} if is_curve else {}
        pictures.append(Picture("differences", partial(_differences, trial), **shape))
    return Gallery(pictures, [*trial.data.classes, *column_names(trial.data)])


def _acceptance(trial: Trial, ax: Axes) -> None:
    """The classes stand side by side, the genuine first, each with its rows in their order."""
    data, distances = trial.data, trial.distances
    top = 1.3 * distances.max(where=np.isfinite(distances), initial=1)  # an empty row goes there
    labels = pd.unique(data.labels[np.argsort(~trial.is_genuine, kind="stable")])
    for place, label in enumerate(labels):
        own = np.minimum(distances[data.labels == label], top)
        across = place + 0.8 * ((np.arange(len(own)) + 0.5) / len(own) - 0.5)
        style: Any = look(int(label)) | {"linewidths": 0, "rasterized": len(distances) > 5000}
        ax.scatter(across, own, area(0.8 if len(distances) < 500 else 0.2), **style)
    ax.axhline(1, color="black", linestyle="--", linewidth=0.8, label="Limit: rejected above")
    ax.set(yscale="log", ylabel="Distance, as a multiple of the limit")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 100 else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    slant: Any = {"rotation": 40, "ha": "right"} if len(labels) > 3 else {}
    ax.set_xticks(range(len(labels)), short_names(data.classes[labels]), **slant)
    ax.legend()


def _differences(trial: Trial, ax: Axes) -> None:
    """A study of classes draws its importances in the same three ways."""
    schema, figure = schema_of(trial.model), ax.figure
    table = differences(trial).rename(columns={"share": "importance"})
    if schema.structure == "table":
        charts.ranked(table.sort_values("importance", ascending=False), ax)
        ax.set_xlabel("Share of the distance")
        return
    block, places = schema.first.readings, schema.sample_columns
    means, table = class_means(trial.data)[:, places], table.iloc[places]
    if schema.structure == "image":
        charts.over_an_image(table, means, block.shape, ax)
        figure.axes[-1].set_xlabel("Share (%)")
    else:
        charts.along_a_curve(table, means, trial.data.classes, block, ax)
        figure.axes[2].set_ylabel("Share (%)")


# --- The page and the export ---


def _words(trial: Trial) -> Any:
    """The methods paragraph, with each figure's title and caption in `captions`."""
    facts = {"trial": trial, "method": method_of(trial), "ACCEPTED": ACCEPTED, "REJECTED": REJECTED}
    return templates().get_template("genuine.txt").make_module(facts)


def render_trial(trial: Trial, gallery: Gallery, title: str) -> str:
    words, table = _words(trial), samples(trial)
    is_rejected = trial.distances > 1
    # The mistakes come first, and then the others that were rightly rejected.
    is_wrong = is_rejected == trial.is_genuine
    order = np.lexsort((-trial.distances, ~is_wrong))[: np.sum(is_wrong | is_rejected)]
    page = templates().get_template("genuine.html")
    return page.render(
        trial=trial,
        title=title,
        heading=verdict(trial),
        cautions=cautions(trial),
        found=what_was_found(trial),
        listed_rows=table.iloc[order].assign(is_wrong=is_wrong[order]),
        gallery=gallery,
        captions=words.captions,
        paragraph=one_line(words),
        isolated=isolator([*trial.data.classes, *column_names(trial.data)]),
    ).lstrip()


def export_trial(trial: Trial, gallery: Gallery, folder: Path) -> None:
    words = _words(trial)
    frames = {"metrics": trial.metrics, "held_out": samples(trial)}
    frames |= {"differences": differences(trial)} if len(trial.explained) else {}
    captions = {name: words.captions[name] for name in gallery.pictures}
    write_export(folder, frames, one_line(words), [], captions, gallery)
