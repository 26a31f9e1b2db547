"""One self-contained HTML page."""

from base64 import b64encode
from importlib.metadata import version

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ksda.evaluation.analysis import Analysis
from ksda.report import summary
from ksda.report.figures import pictures


def render_page(analysis: Analysis, title: str) -> str:
    environment = Environment(
        loader=PackageLoader("ksda.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    test = analysis.assessment
    hits = test.truth == test.predicted
    classes = [
        (
            name,
            count,
            f"{hits[own].mean():.1%}"
            if (own := np.equal(test.truth, index)).any()
            else "not tested",
        )
        for index, (name, count) in enumerate(analysis.classes.items())
    ]
    read = summary.what_was_read(analysis.data)
    return environment.get_template("page.html").render(
        title=title,
        verdict=summary.verdict(test),
        explanation=summary.explanation(analysis),
        pictures=list(pictures(analysis)),
        sections={
            "Results": summary.what_was_found(analysis),
            "What was read": {name: text for name, text in read.items() if name != "Classes"},
        },
        classes=classes,
        version=version("ksda"),
    )
