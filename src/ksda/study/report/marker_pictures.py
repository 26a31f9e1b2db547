"""The figures of what a model relies on: columns, readings or pixels."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ksda.study.columns import Columns
from ksda.study.plots import embedding, markers
from ksda.study.plots.names import label
from ksda.study.report import advice
from ksda.study.report.picture import Picture, has_many_classes, with_warning
from ksda.study.report.structure import is_sound
from ksda.study.results import Results
from ksda.study.samples import OUTLIER, ranked_samples

_NO_CAUSE = "Correlated ones share their credit, and this does not show a cause."


def marker_pictures(results: Results) -> list[Picture]:
    if not len(results.importances):
        return []
    return [with_warning(each, advice.on_markers(results)) for each in _pictures(results)]


def _without_outliers(results: Results) -> tuple[Columns, str]:
    """One outlier could swamp a class's mean, or squeeze all other rows into a dot."""
    samples, data = ranked_samples(results), results.data
    kept = np.delete(np.arange(data.n_rows), samples.index[samples["flag"] == OUTLIER])
    if len(kept) == data.n_rows or len(np.unique(data.labels[kept])) < len(data.classes):
        return results.columns, ""
    return Columns(data.take(kept)), " Outliers are not drawn."


def _pictures(results: Results) -> Iterator[Picture]:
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
        unnamed = " So many classes are not named, and share colours." * has_many_classes(results)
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
    if len(two) == 2 and results.finding.separates and not has_many_classes(results):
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
