"""`ksda evaluate`."""

from typing import TYPE_CHECKING

from ksda.cli import options, study
from ksda.cli.predict import load_model

if TYPE_CHECKING:
    from ksda.data.sheet import Hints
    from ksda.tables.dataset import Roles


def evaluate(
    roles: "Roles",
    hints: "Hints",
    model: options.Model,
    data: options.Data,
    report: study.Report = None,
    export: study.Export = None,
    as_json: study.AsJson = False,
    positive: study.Positive = None,
) -> None:
    """Test a saved model on a new batch of labelled rows."""
    outputs = study.Outputs(f"{model.name} on {data.name}", report, export, as_json=as_json)
    outputs.check([model, *study.files_read(data, roles, hints)])
    from ksda.evaluation.cohort import Cohort
    from ksda.evaluation.new_batch import validate
    from ksda.representations.columns import ColumnEncoder
    from ksda.tables.dataset import read_test_set

    fitted = load_model(model, "predict")
    batch = read_test_set(data, ColumnEncoder.for_model(fitted), roles, hints)
    outputs.show_data(batch)
    batch.tally.warn_of_surprises(batch.encoder.below_limit)
    positive = batch.encoder.positive if positive is None else positive
    outputs.deliver(validate(fitted, Cohort.of_file(batch, batch.table), positive), batch)
