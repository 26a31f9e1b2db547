"""The .ts format of the UCR and UEA archives: a recording on each line, its channels set apart by
colons, and then its label."""

from pathlib import Path

import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.formats import dialect
from ksda.inputs.formats.traces import recording, sheet_of_traces
from ksda.inputs.guards import check_samples, parsing
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Hints, Sheet


def open_ts(path: Path, hints: Hints) -> Sheet:
    check_samples(path, path.stat().st_size)
    header: dict[str, list[str]] = {}
    traces: list[Trace] = []
    labels = []
    with (
        parsing(path, "a .ts file"),
        dialect.open_as(path, hints.encoding or dialect.find_encoding(path)) as file,
    ):
        for number, line in enumerate(map(str.strip, file), start=1):
            where = f"{path}, line {number}"
            if not line or line[0] in "#%":
                continue
            if "@data" not in header:
                key, *words = line.lower().split()
                if not key.startswith("@"):
                    raise ValueError(f"line {number} comes before @data, but has no @")
                header[key] = words
                continue
            if _says(header, "@timestamps"):
                raise InputError(f"{path} has timestamps. Save it as a long table; see --long.")
            channels = line.split(":")
            if _says(header, "@classlabel") or _says(header, "@targetlabel"):
                labels.append(_checked_label(channels.pop().strip(), header, where))
            traces.append(recording(channels, where, traces[0] if traces else None))
    if not traces:
        raise InputError(f"{path} has no rows of data.")
    extras = pd.DataFrame({"class": labels} if labels else {}, range(len(traces)), dtype=object)
    return sheet_of_traces(path, traces).with_extras(extras, "class" if labels else None)


def _says(header: dict[str, list[str]], key: str) -> bool:
    return header.get(key, [])[:1] == ["true"]


def _checked_label(label: str, header: dict[str, list[str]], where: str) -> str:
    """In a line that was cut short, the last readings would pass for the label."""
    declared = header.get("@classlabel", [])[1:]
    if "," in label or (declared and label != "?" and not {*label.lower().split()} <= {*declared}):
        raise InputError(f"{where}: {label[:30]!r} is not one of the labels in @classLabel.")
    return label
