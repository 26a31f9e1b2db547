"""`ksda transform`."""

from typing import Any

from ksda.cli import options
from ksda.cli.output import plain_messages
from ksda.cli.predict import Columns, write_answers


def transform(
    model: options.Model,
    data: options.Data,
    output: options.CsvOutput = None,
    id_column: options.Id = None,
    sheet: options.SheetName = None,
    header: options.Header = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Project each row onto the discriminant axes."""
    with plain_messages():
        hints = options.file_hints(sheet, header, delimiter, decimal, encoding)
        write_answers("transform", _axes, model, data, output, id_column, hints)


def _axes(model: Any, X: Any) -> Columns:
    import numpy as np

    return {
        f"axis_{place + 1}": axis for place, axis in enumerate(np.asarray(model.transform(X)).T)
    }
