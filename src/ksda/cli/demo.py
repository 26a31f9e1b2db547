"""`ksda demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ksda.cli.fit import run
from ksda.cli.study import Outputs


def demo(
    report: Annotated[
        Path, typer.Option(metavar="FILE.html", help="Where to write the report.")
    ] = Path("ksda-demo.html"),
) -> None:
    """Fit scikit-learn's handwritten digits, measure the accuracy, and write a report."""
    from sklearn.datasets import load_digits

    from ksda.estimators.kernel import KSDA
    from ksda.inputs.files.reading import read_dataset
    from ksda.inputs.files.roles import Roles
    from ksda.study.analysis import Protocol

    outputs = Outputs("Handwritten digits, 8 by 8 pixels", report)
    outputs.check([])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "digits.csv"
        digits = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
        digits.to_csv(path, index=False)
        data = read_dataset(path, Roles())
    run(data, KSDA(), Protocol(), outputs)
