"""A study's results in words and pictures. The numbers all come from study/.

- wording.py has the sentences that several outputs share, and summary.py the labelled lines.
- genuine.py has the lines and tables of the study of one class.
- figures.py chooses the figures, which charts.py and scatter.py draw on canvas.py's canvas.
- page.py fills the templates/ with all of those, for the page, an export and a sheet of answers.
- comparisons.py has the tables of the commands that compare methods.

This file names what a study writes, so that commands can check it before any slow import.
"""

from pathlib import Path

from ksda._utils.atomic import check_replaceable

_TABLES = (
    "metrics",
    "held_out",
    "samples",
    "checks",
    "subgroups",
    "confusion",
    "comparison",
    "importances",
    "panel",
    "differences",
)
_FIGURES = (
    "scores",
    "confusion",
    "roc",
    "roc_batches",
    "precision_recall",
    "importances",
    "leading_columns",
    "calibration",
    "novelty",
    "acceptance",
    "differences",
)
EXPORTED = (
    "methods.txt",
    *(f"{name}.csv" for name in _TABLES),
    *(f"{name}.{kind}" for name in _FIGURES for kind in ("svg", "pdf")),
)


def check_report_path(path: Path, kind: str = "report") -> None:
    """Refuse a name that promises another format, or a file that is not an earlier report."""
    if path.suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError(
            f"The report is a web page, so name it like {path.stem}.html. A browser can print it "
            "as a PDF, and an export holds each figure as one."
        )
    check_replaceable(path, f": ksda {kind}</title>".encode(), f"a {kind} of ksda's")
