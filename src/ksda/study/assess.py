"""`ksda.assess`, and the study that it returns."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from ksda._utils.atomic import replacing
from ksda.estimators.kernel import KSDA
from ksda.study.analysis import Protocol, analyse
from ksda.study.fitting import study_dataset, takes_gram
from ksda.study.report import summary
from ksda.study.report.names import check_report_name
from ksda.study.results import Results

if TYPE_CHECKING:
    from ksda.study.report.figures import Picture


def assess(
    X: Any,
    y: ArrayLike,
    *,
    estimator: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    cv: int = 5,
    repeats: int = 1,
    positive: object = None,
    permutations: int = 0,
    panel: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> "Study":
    """Fit a model on all rows, and measure it by cross-validation, as `ksda fit` does.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
    y : array of shape (n_rows,)
    estimator : classifier, optional
        `KSDA()` by default. It is cloned, and fitted afresh in each fold.
    groups : array of shape (n_rows,), optional
        Each row's subject or batch. These are held out whole.
    sample_weight : array of shape (n_rows,), optional
        For the fits. The metrics count every row once, but for those of weight 0.
    cv, repeats : int
        The folds, and how often they are dealt anew.
    positive : label, optional
        The class whose sensitivity and specificity lead. Of two, by default the one that is not
        named as controls are, or else the rarer.
    permutations : int
        Repeat the whole test this often on shuffled labels, for a p-value.
    panel : int, optional
        Also test the best so many columns, chosen inside each fold.
    n_jobs : int, optional
        Folds to fit at once.
    verbose : bool
        Show progress on standard error.
    """
    protocol = Protocol(cv, repeats, positive, permutations, panel, n_jobs, verbose)
    estimator = KSDA() if estimator is None else estimator
    if not is_classifier(estimator):
        raise ValueError(f"estimator must be a classifier; got {estimator!r}.")
    if y is None:
        raise ValueError("y is None, but a study needs each row's label.")
    data = study_dataset(X, y, groups, sample_weight, is_gram=takes_gram(estimator))
    return Study(analyse(data, estimator, protocol))


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """How well a model does on rows that it has not seen. A notebook shows it as the report."""

    _results: Results
    _title: str = "A study"
    _read: dict[str, str] = field(default_factory=dict)  # how a file was read, in words

    @property
    def verdict(self) -> str:
        """Whether the classes separate, as a sentence."""
        return self._results.finding.verdict

    @property
    def model(self) -> Any:
        """Fitted on all rows."""
        return self._results.model

    @property
    def metrics(self) -> pd.DataFrame:
        """`metric`, `class` (empty for the whole), `value`, and a 95% interval: `low`, `high`."""
        return self._results.metrics.copy()

    @property
    def held_out(self) -> pd.DataFrame:
        """The answer for each row in each repeat, from a model that had not seen it."""
        return self._results.held_out.copy()

    @property
    def importances(self) -> pd.DataFrame:
        """Each `column`'s `importance`, `low`, `high`, `highest_in` and `stability`.

        Images also have `pixel_row` and `pixel_column`, counted from 1 at the top left.
        """
        return self._results.with_pixels(self._results.importances).reset_index(drop=True)

    @property
    def panel(self) -> pd.DataFrame | None:
        """Each `column` of the panel, and the share of folds that chose it too: `stability`."""
        panel = self._results.panel
        return None if panel is None else panel.table.copy()

    @property
    def comparison(self) -> pd.DataFrame:
        """The model, any panel and the field's usual tool, on the same folds."""
        return self._results.compared()

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        check_report_name(Path(path))
        page = self._page().encode(errors="replace")
        with replacing(Path(path)) as file:
            file.write(page)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables as CSV, the figures as SVG and PDF, and a methods paragraph."""
        from ksda.study.report.export import export

        export(self._results, self._pictures, Path(folder))

    def __repr__(self) -> str:
        found = summary.what_was_found(self._results)
        return "\n".join(f"{name}: {text}" for name, text in found.items())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        size = "width: 100%; height: 50rem; border: 0"
        return (
            f'<iframe title="ksda report" style="{size}" srcdoc="{escape(self._page())}"></iframe>'
        )

    def _page(self) -> str:
        from ksda.study.report.page import render_page

        return render_page(self._results, self._pictures, self._title, self._read)

    @cached_property
    def _pictures(self) -> "list[Picture]":
        from ksda.study.report.figures import pictures

        return list(pictures(self._results))
