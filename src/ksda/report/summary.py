"""An analysis in plain words, for the terminal and the page alike."""

from typing import Any

import numpy as np

from ksda.data.sheet import listed
from ksda.evaluation.analysis import Analysis
from ksda.evaluation.assessment import Assessment

_FEATURES_SHOWN = 5
_FEW_ROWS = 40
# Below this ratio of errors to those of guessing, classes separate well; below the next, partly.
_WELL, _PARTLY = 0.15, 0.6


def what_was_read(data: Any) -> dict[str, str]:
    encoder = data.encoder
    names, counts = np.unique(data.y, return_counts=True)
    fields = {
        "Data": f"{len(data.y):,} rows, {len(encoder.names):,} features, target {data.target!r}",
        "Read as": "; ".join(data.notes),
        "Columns used": listed(encoder.names) if encoder.has_header else "",
        "Text columns": listed(
            [f"{name} ({len(known)} categories)" for name, known in encoder.categories.items()]
        ),
        "Left out": listed([f"{name} ({why})" for name, why in data.left_out.items()], 40),
        "Unlabelled": f"{data.n_unlabelled:,} row(s) without a label, left out"
        if data.n_unlabelled
        else "",
        "Filled": f"{data.tally.describe_missing()}, with the median" if data.tally.missing else "",
        "Groups": "" if data.groups is None else f"{len(np.unique(data.groups)):,}",
        "Classes": listed(
            [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)], 40
        ),
    }
    return {name: text for name, text in fields.items() if text}


def what_was_found(analysis: Analysis) -> dict[str, str]:
    test, model = analysis.assessment, analysis.model
    low, high = test.interval
    fewest, most = model.n_subclasses_.min(), model.n_subclasses_.max()
    leading = list(analysis.importances.items())[:_FEATURES_SHOWN]
    fields = {
        "Held-out accuracy": f"{test.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})",
        "Measured by": test.method,
        "Balanced accuracy": f"{test.balanced_accuracy:.1%}, where chance is {_chance(test):.1%}",
        "Majority baseline": f"{test.majority_baseline:.1%}",
        "Permutation test": ""
        if test.permutation_p_value is None
        else f"p = {test.permutation_p_value:.3g}",
        "Leading features": ", ".join(f"{name} ({share:.0%})" for name, share in leading)
        if test.separates and model.structure_ != "image"  # no single pixel leads
        else "",
        "Rows taken as": _structure(model.structure_, model.sample_shape_),
        "Chosen": "; ".join(map(_member, analysis.members)),
        "Subclasses per class": str(most) if fewest == most else f"{fewest} to {most}",
        "Time to tune and fit": f"{analysis.fit_seconds:.2f} s",
    }
    return {name: text for name, text in fields.items() if text}


def _structure(name: str, shape: tuple[int, ...]) -> str:
    if name == "image":
        colours = f", in {shape[2]} colours" if shape[2:] > (1,) else ""
        return f"images, {shape[0]} pixels high and {shape[1]} wide{colours}"
    channels = f"{shape[0]} channels of " if len(shape) > 1 else ""
    return f"curves of {channels}{shape[-1]:,} readings" if name == "curve" else "a table"


def _member(member: dict[str, Any]) -> str:
    width = "" if member["sigma"] is None else f", sigma {member['sigma']:.3g}"
    return (
        f"{member['weight']:.0%} {member['representation']} "
        f"({member['kernel']} kernel{width}, alpha {member['alpha']:.3g})"
    )


def verdict(test: Assessment) -> str:
    if not test.separates:
        return "No separation was found."
    errors = (1 - test.balanced_accuracy) / (1 - _chance(test))
    if errors < _WELL:
        return "The classes separate well."
    return (
        "The classes separate in part."
        if errors < _PARTLY
        else "The classes differ, but overlap heavily."
    )


def explanation(analysis: Analysis) -> list[str]:
    test, names = analysis.assessment, list(analysis.classes)
    sentences = [
        f"On rows that it had not seen, the model named the right class {test.accuracy:.1%} of the "
        f"time. The true rate probably lies between {test.interval[0]:.0%} and "
        f"{test.interval[1]:.0%}. Always naming the largest class would score "
        f"{test.majority_baseline:.1%}."
    ]
    if not test.separates:
        sentences.append(
            "Shuffled labels can do as well, so do not rely on this model, its pictures or its "
            "leading features. More rows could still reveal a real difference."
        )
        return sentences
    if (wrong := test.truth != test.predicted).any():
        pairs, counts = np.unique(
            np.c_[test.truth, test.predicted][wrong], axis=0, return_counts=True
        )
        true, given = pairs[counts.argmax()]
        sentences.append(
            f"The commonest mistake is to take “{names[true]}” for “{names[given]}”: "
            f"{counts.max():,} of its {np.sum(test.truth == true):,} tested rows."
        )
    if analysis.model.structure_ != "image":
        sentences.append(
            f"The model relies most on columns {', '.join(list(analysis.importances)[:3])}."
        )
    if len(test.truth) < _FEW_ROWS:
        sentences.append("With so few rows, every figure here is rough.")
    if analysis.data.groups is None:
        sentences.append(
            "If several rows come from one subject or batch, these figures are too high: "
            "name that column in the groups option, and fit again."
        )
    return sentences


def _chance(test: Assessment) -> float:
    return 1 / len(np.unique(test.truth))
