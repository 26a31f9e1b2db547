"""`ksda evaluate`."""

from dataclasses import replace
from functools import partial

from ksda.cli import options, study
from ksda.cli.predict import load_model


def evaluate(
    roles: "options.Roles",
    new_hints: "options.Hints",
    model: options.Model,
    data: options.Data,
    report: study.Report = None,
    export: study.Export = None,
    as_json: study.AsJson = False,
    positive: study.Positive = None,
    id_column: study.Id = None,
    embedding: options.Embedding = None,
) -> None:
    """Test a saved model on a new batch of labelled rows."""
    title = f"{model.name} on {options.title_of(data)}"
    outputs = study.Outputs(title, report, export, as_json=as_json)
    outputs.check([model, *options.files_in(data), *study.files_read(data[0], roles, new_hints)])
    from ksda.inputs.files.several import named_files, read_for_model
    from ksda.study.analysis import Protocol
    from ksda.study.new_batch import validate
    from ksda.study.preparing import NO_GROUPS

    fitted = load_model(model, "predict", embedding)
    schema = fitted._schema
    if roles.groups == NO_GROUPS:  # nor those that the model remembers
        schema = replace(schema, options=replace(schema.options, groups=None))
    read = partial(read_for_model, named_files(data), schema, hints=new_hints)
    batch = study.read_for_study(read, roles, id_column)
    outputs.show_data(batch)
    batch.remarks.tally.warn_of_surprises(batch.schema.encoding.below_limit)
    positive = batch.schema.options.positive if positive is None else positive
    outputs.deliver(validate(fitted, batch.weighted(batch.weights), positive), Protocol(), batch)
