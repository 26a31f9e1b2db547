"""`ksda.assess`, and the studies that it returns. Here study/'s numbers meet report/'s words."""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from ksda._utils.atomic import replacing
from ksda._utils.signatures import plain_signature
from ksda.data.dataset import Dataset
from ksda.data.design import NONE
from ksda.data.names import as_names
from ksda.data.notes import OF_THE_DESIGN, warn_of
from ksda.estimators.base import wishes_of
from ksda.estimators.kernel import KSDA
from ksda.estimators.one_class import OneClassKDA
from ksda.report import check_report_path, genuine as one_class, page, summary, wording
from ksda.study.analysis import analyse, with_baseline
from ksda.study.designing import designed
from ksda.study.folds import Protocol, with_cutoff
from ksda.study.genuine import Trial, authenticate
from ksda.study.preparing import study_dataset
from ksda.study.results import Results, sample_table

if TYPE_CHECKING:
    from ksda.report.figures import Gallery


@plain_signature
def assess(
    X: Any,
    y: ArrayLike | None = None,
    *,
    estimator: Any = None,
    genuine: object = None,
    groups: ArrayLike | None = None,
    batch: ArrayLike | None = None,
    paired: bool = False,
    normalize: str | None = None,
    by: Sequence[str] = (),
    sensitivity: float | None = None,
    prevalence: float | None = None,
    sheet: pd.DataFrame | None = None,
    covariates: Sequence[str] = (),
    sample_weight: ArrayLike | None = None,
    cv: int = 5,
    repeats: int = 1,
    positive: object = None,
    permutations: int = 0,
    panel: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Study | Any:
    """Fit a model on all rows, and measure it by cross-validation, as `ksda fit` does.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
        Whatever `KSDA.fit` takes. A frame is read as a file is: it may hold text and gaps, and
        ksda's own estimators leave out its columns of IDs and dates, with a warning. A dictionary
        holds blocks, each of which is also tested alone. What `ksda.read` returns brings its own
        labels, design, weights and sheet, and is studied just as `ksda fit` studies the file.
    y : array of shape (n_rows,)
        Class labels, unless X brings them.
    estimator : classifier, optional
        `KSDA()` by default. It is cloned, and fitted afresh in each fold.
    genuine : label, optional
        Fit `OneClassKDA` on this class alone, and let the other rows only test it. Without y, all
        rows are genuine. For another level, also give `estimator=OneClassKDA(level)`.
    groups : array of shape (n_rows,) or "none", optional
        Each row's subject. These are held out whole. By default they are any subjects that `sheet`
        or a frame X shows, and "none" turns that search off. A few large groups are batches.
    batch : array of shape (n_rows,), a column's name or "none", optional
        Each row's plate, site or study. Batches are held out whole if each class lies in three or
        more, and otherwise the classes are compared within them. They are looked for as subjects
        are.
    paired : bool
        Take each subject's mean out of its rows, to ask how the subjects changed. There is then no
        `model`, since it could not answer one sample by itself.
    normalize : {"total", "clr", "none"}, optional
        As for `KSDA`. By default counts are normalised if their totals go with the class.
    by : list of str, optional
        Columns of `sheet` or of a frame X, whose subgroups get figures of their own.
    sensitivity : float, optional
        For two classes: choose a cut-off that finds this share of the positive one, such as 0.9.
        The figures and the model's `predict` then go by it.
    prevalence : float, optional
        For two classes: how common the positive one is where the model is to be used, such as 0.01.
        `metrics` then has the predictive values `ppv` and `npv`.
    sheet : data frame of n_rows rows, optional
        What else is known of each row, such as its subject, batch or site, in the order of X. It is
        never a feature unasked. Any column that goes with the class is reported in `checks`.
    covariates : list of str, optional
        Columns of `sheet` or of a frame X, such as age and sex. They become a block of features,
        and `comparison` shows what the measurements add to them.
    sample_weight : array of shape (n_rows,), optional
        How much each row counts in the fits. The metrics count every row once, except that rows
        of weight 0 are left out.
    cv, repeats : int
        The number of folds, and how often to repeat them with the rows shuffled anew.
    positive : label, optional
        The class whose sensitivity and specificity lead. With two classes, the default is the one
        that is not called "control", "healthy" or the like, or else the rarer one.
    permutations : int
        Repeat the whole test this often on shuffled labels, for a p-value.
    panel : int, optional
        Also test a model of only this many columns, which are chosen inside each fold.
    n_jobs : int, optional
        Folds to fit at once: by default one a core. Large fits run one at a time.
    verbose : bool
        Show progress on standard error.

    Returns
    -------
    Study
        With the `verdict`, the fitted `model`, tables such as `metrics` and `importances`, and the
        methods `report` and `export`. For a genuine class it is an `Authentication`.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> study = ksda.assess(X, y, estimator=ksda.KSDA(effort="quick"), cv=3)
    >>> study.verdict
    'The classes separate well.'
    >>> accuracy = study.metrics.set_index("metric").loc["accuracy"]
    >>> bool(accuracy["low"] < accuracy["value"] and accuracy["value"] > 0.9)
    True
    """
    protocol = Protocol(cv, repeats, positive, permutations, panel, n_jobs, verbose, as_names(by))
    protocol = replace(protocol, sensitivity=sensitivity, prevalence=prevalence)
    has_classes = genuine is None and not isinstance(estimator, OneClassKDA)
    if estimator is None:
        estimator = KSDA() if has_classes else OneClassKDA()
    if has_classes and not is_classifier(estimator):
        raise ValueError(f"estimator must be a classifier; got {estimator!r}.")
    if not has_classes and (paired or protocol != Protocol(n_jobs=n_jobs, verbose=verbose, by=[])):
        raise ValueError("A study of one class takes no option for classes, folds or pairs.")
    if not has_classes and not isinstance(estimator, OneClassKDA):
        raise ValueError(f"With genuine, estimator must be a OneClassKDA; got {estimator!r}.")
    if paired and groups is not None and batch is None:
        batch = NONE  # the groups are then the subjects, however few and large they are
    given = X, y, groups, sample_weight, wishes_of(estimator), sheet, covariates, batch
    data = study_dataset(*given, needs_labels=has_classes)
    study: Study | Authentication
    if has_classes:
        data, estimator = designed(data, estimator, paired, normalize, verbose)
        _warn_of_notes(X, data)
        study = Study(analyse(data, estimator, protocol))
    else:
        study = Authentication(authenticate(data, estimator, genuine, normalize, verbose))
        _warn_of_notes(X, study._results.data)
    wording.warn_of_cautions(study._results)
    return study


def _warn_of_notes(X: Any, data: Dataset) -> None:
    """Warnings reach a caller who looks at nothing but the figures."""
    said = X.notes if isinstance(X, Dataset) else []  # `read` has warned of these
    notes = [note for note in data.notes if note not in said]
    warn_of([note for note in notes if note.kind not in OF_THE_DESIGN], "X")
    for note in notes:
        if keyword := OF_THE_DESIGN.get(note.kind):
            text = f'The study {note.account()}; {keyword}="none" undoes this.'
            warnings.warn(text, stacklevel=3)


Found = TypeVar("Found", Results, Trial)


@dataclass(frozen=True, eq=False, repr=False)
class _Presented(ABC, Generic[Found]):
    """What both kinds of study can do: be printed, be shown in a notebook, and be written."""

    _results: Found
    _title: str = "A study"

    @property
    def metrics(self) -> pd.DataFrame:
        """`metric`, `class` (empty for the whole), `value`, and a 95% interval: `low`, `high`."""
        return self._results.metrics.copy()

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the verdict, figures and tables as one self-contained HTML page.

        Parameters
        ----------
        path : path
            Such as "report.html". Only an earlier report is replaced.

        Examples
        --------
        >>> import ksda
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import RidgeClassifier
        >>> study = ksda.assess(*load_iris(return_X_y=True), estimator=RidgeClassifier(), cv=2)
        >>> study.report("report.html")
        >>> from pathlib import Path
        >>> study.verdict in Path("report.html").read_text(encoding="utf-8")
        True
        """
        check_report_path(Path(path))
        content = self._page().encode(errors="replace")
        with replacing(Path(path)) as file:
            file.write(content)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables as CSV, the figures as SVG and PDF, and a methods paragraph.

        Parameters
        ----------
        folder : path
            It is made if need be. An earlier export in it is replaced whole, and other files stay.
            If one of those has the name of an export's file, the folder is refused.

        Examples
        --------
        >>> import ksda
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import RidgeClassifier
        >>> study = ksda.assess(*load_iris(return_X_y=True), estimator=RidgeClassifier(), cv=2)
        >>> study.export("results")
        >>> from pathlib import Path
        >>> sorted(path.stem for path in Path("results").glob("*.csv"))
        ['checks', 'comparison', 'confusion', 'held_out', 'importances', 'metrics', 'samples']
        """
        page.export(self._complete, self._gallery, self._tables(), Path(folder))

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self._lines().items())

    def _repr_html_(self) -> str:
        # An iframe keeps the page's styles out of the notebook.
        size = "width: 100%; height: 50rem; border: 0"
        # Without a base, the page's links to its own sections would load the notebook.
        content = escape(self._page() + '<base href="about:srcdoc">')
        return f'<iframe title="ksda report" style="{size}" srcdoc="{content}"></iframe>'

    def _page(self) -> str:
        return page.render_page(self._complete, self._gallery, self._title)

    @cached_property
    def _gallery(self) -> Gallery:
        from ksda.report.figures import Gallery  # Matplotlib is slow to import

        return Gallery(self._results)

    @cached_property
    def _complete(self) -> Found:
        """The results, with whatever only a report needs."""
        return self._results

    @abstractmethod
    def _lines(self) -> dict[str, str]:
        """What is printed, by its labels."""

    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]:
        """What is exported, by the names of the files."""


class Study(_Presented[Results]):
    """How well a model does on rows that it has not seen. `ksda.assess` returns one.

    Printing it gives a summary, and a notebook shows it as the report.

    Attributes
    ----------
    verdict : str
        Whether the classes separate, as a sentence.
    model : estimator
        Fitted on all rows. None for a paired study.
    metrics : DataFrame
        Accuracy, AUC and the like, for all rows and for each class, with 95% intervals.
    held_out : DataFrame
        The answer for each row, from a model that had not seen it.
    checks : DataFrame
        The subjects, batches and other columns that bear on the result, and what was done about
        each. Empty if none.
    subgroups : DataFrame
        The figures for each batch, and for each level of the columns in `by`.
    samples : DataFrame
        Each sample's answer, and whether it is an outlier or its label is in doubt.
    importances : DataFrame
        How much the model relies on each column. Empty if the model does not say.
    panel : DataFrame or None
        The few best columns, if `assess` was asked for a panel.
    comparison : DataFrame
        The model beside any panel, and beside PLS-DA or a random forest on the same folds.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> study = ksda.assess(X, y, estimator=ksda.KDA(effort="quick"), cv=2, panel=2)
    >>> list(study.metrics)
    ['metric', 'class', 'value', 'low', 'high']
    >>> list(study.held_out)[:5]
    ['row', 'repeat', 'fold', 'true', 'prediction']
    >>> len(study.importances), len(study.panel)
    (4, 2)
    >>> study.comparison["model"].unique().tolist()
    ['KDA', 'Panel of 2', 'Random forest']
    """

    @property
    def verdict(self) -> str:
        """Whether the classes separate, as a sentence."""
        return wording.verdict(self._results)

    @property
    def model(self) -> Any:
        """The estimator, fitted on all rows. A paired study has none."""
        return None if self._results.data.design.is_paired else with_cutoff(self._results.model)

    @property
    def held_out(self) -> pd.DataFrame:
        """The answer for each row in each repeat, from a model that had not seen it."""
        return self._results.held_out.copy()

    @property
    def checks(self) -> pd.DataFrame:
        """Each `column`, its `finding`, `accuracy_held_out`, `action` and `auc_within`."""
        return self._results.check_table

    @property
    def subgroups(self) -> pd.DataFrame:
        """Each `column`, `level` and its `rows`, with a `metric`, `value`, `low` and `high`."""
        return self._results.subgroups.copy()

    @property
    def samples(self) -> pd.DataFrame:
        """Each sample's `true` class, `prediction`, `probability`, `novelty` and `flag`.

        The worst come first.
        """
        return sample_table(self._results)

    @property
    def importances(self) -> pd.DataFrame:
        """Each `column`'s `importance`, `low`, `high`, `highest_in` and `stability`.

        `effect`, `p_value` and `q_value` are from a rank test of the column by itself.
        Images also have `pixel_row` and `pixel_column`, counted from 1 at the top left.
        Blocks add `block`, and recordings `channel` and `time`.
        """
        return self._results.importances.reset_index(drop=True)

    @property
    def panel(self) -> pd.DataFrame | None:
        """Each `column` of the panel, and the share of folds that chose it too: `stability`.

        `highest_in`, `effect`, `p_value` and `q_value` are as in `importances`.
        """
        panel = self._results.panel
        return None if panel is None else panel.table.reset_index(drop=True)

    @property
    def comparison(self) -> pd.DataFrame:
        """The model, any panel and the field's usual tool, on the same folds."""
        return self._complete.compared()

    @cached_property
    def _complete(self) -> Results:
        """Only the comparison and the report need the baseline, so it is fitted for those."""
        return with_baseline(self._results)

    def _lines(self) -> dict[str, str]:
        design = {"Design": "\n".join(wording.design_lines(self._results.data))}
        return wording.filled(design) | summary.what_was_found(self._results)

    def _tables(self) -> dict[str, pd.DataFrame]:
        classes, counts = self._results.answers.classes, self._results.answers.confusion
        confusion = pd.DataFrame(counts, columns=[f"predicted_{name}" for name in classes])
        confusion.insert(0, "true", classes)
        tables = {"metrics": self.metrics, "held_out": self.held_out, "confusion": confusion}
        tables |= {"samples": self.samples, "checks": self.checks}
        if self._results.levels:
            tables["subgroups"] = self.subgroups
        if not self._results.is_new_batch:
            tables |= {"comparison": self.comparison, "importances": self.importances}
        return tables if self.panel is None else tables | {"panel": self.panel}


class Authentication(_Presented[Trial]):
    """How well a one-class model accepts genuine samples that it has not seen, and rejects others.

    `ksda.assess` returns one if it is given `genuine`. It prints, and writes a `report` and an
    `export`, as a `Study` does.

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

    @property
    def verdict(self) -> str:
        """The outcome, as a sentence."""
        return one_class.verdict(self._results)

    @property
    def model(self) -> Any:
        """The estimator, fitted on all genuine rows."""
        return self._results.model

    @property
    def held_out(self) -> pd.DataFrame:
        """Each row's `prediction`, its `distance` over the limit, and `differs_most_in`."""
        return one_class.samples(self._results)

    @property
    def differences(self) -> pd.DataFrame:
        """Each `column`'s mean `share`, and from `low` to `high` that of 80% of the samples."""
        return one_class.differences(self._results)

    def _lines(self) -> dict[str, str]:
        return one_class.what_was_found(self._results)

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"metrics": self.metrics, "held_out": self.held_out}
        return tables | ({"differences": self.differences} if len(self._results.explained) else {})
