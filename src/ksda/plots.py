"""Plots. Each draws on the Matplotlib `ax` that it is given, or a new one, and returns it."""

from ksda.study.plots.embedding import decision_regions, scores
from ksda.study.plots.quality import calibration, confusion
from ksda.study.plots.ranks import critical_difference
from ksda.study.plots.tuning import criterion, importances

__all__ = [
    "calibration",
    "confusion",
    "criterion",
    "critical_difference",
    "decision_regions",
    "importances",
    "scores",
]
