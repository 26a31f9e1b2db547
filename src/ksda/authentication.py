"""The study that `ksda.assess` returns for a genuine class."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ksda._utils.atomic import replacing
from ksda.report import check_report_path
from ksda.report.genuine import differences, samples, verdict, what_was_found
from ksda.study.genuine import Trial

if TYPE_CHECKING:
    from ksda.report.figures import Gallery


@dataclass(frozen=True, eq=False, repr=False)
class Authentication:
    """How well a one-class model accepts genuine samples that it has not seen, and rejects others.

    `ksda.assess` returns one if it is given `genuine`. Printing it gives a summary.

    Attributes
    ----------
    verdict : str
        The outcome, as a sentence.
    model : OneClassKDA
        Fitted on all genuine rows.
    metrics : DataFrame
        `genuine_accepted`, `others_rejected` and `auc`, with 95% intervals.
    held_out : DataFrame
        Each row's answer from a model that had not seen it, and where a rejected one differs.
    differences : DataFrame
        Each column's share of the rejected rows' distances.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_iris
    >>> ksda.assess(*load_iris(return_X_y=True), genuine=0).verdict
    '“0” is told apart from the other samples.'
    """

    _trial: Trial
    _title: str = "A study"

    @property
    def verdict(self) -> str:
        """The outcome, as a sentence."""
        return verdict(self._trial)

    @property
    def model(self) -> Any:
        """The estimator, fitted on all genuine rows."""
        return self._trial.model

    @property
    def metrics(self) -> pd.DataFrame:
        """`metric`, `class` (empty for the whole), `value`, and a 95% interval: `low`, `high`."""
        return self._trial.metrics

    @property
    def held_out(self) -> pd.DataFrame:
        """Each row's `prediction`, its `distance` over the limit, and `differs_most_in`."""
        return samples(self._trial)

    @property
    def differences(self) -> pd.DataFrame:
        """Each `column`'s mean `share`, and from `low` to `high` that of 80% of the samples."""
        return differences(self._trial)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, as `Study.report` does."""
        from ksda.report.genuine_page import render_trial

        check_report_path(Path(path))
        page = render_trial(self._trial, self._gallery, self._title).encode(errors="replace")
        with replacing(Path(path)) as file:
            file.write(page)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, the figures and a methods paragraph, as `Study.export` does."""
        from ksda.report.genuine_page import export_trial

        export_trial(self._trial, self._gallery, Path(folder))

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in what_was_found(self._trial).items())

    @cached_property
    def _gallery(self) -> "Gallery":
        from ksda.report.genuine_page import gallery_of  # Matplotlib is slow to import

        return gallery_of(self._trial)
