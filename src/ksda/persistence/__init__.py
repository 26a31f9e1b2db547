"""Stored models. docs/model-file.md specifies them.

A model is stored as a *document*: dictionaries, lists, numbers, strings and arrays, which name no
class. Model files and pickles of every format take the same way in:

    file or pickle ──▶ document of its format ──migrations──▶ today's document ──▶ objects

model_file.py keeps a document in a file or a pickle, and document.py turns it into objects and
back. migrations.py, pickles.py and retired.py serve only the models of earlier formats.

This module holds what all those stages share. It is imported with `ksda`, so it must stay light.
"""

from abc import ABC, abstractmethod
from typing import Any

FORMAT_VERSION = 4


class Record(dict[str, Any]):
    """The fields of one thing in a document, such as a kernel, and the name of its `kind`."""

    def __init__(self, kind: str, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.kind = kind


def is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


class Converter(ABC):
    """Copies nested lists, tuples and dictionaries, and converts the other things in them.

    A thing that occurs twice is converted once, so what a model's members share stays shared.
    """

    def __init__(self) -> None:
        self.converted: dict[int, Any] = {}  # by the `id` of the original

    def __call__(self, value: Any) -> Any:
        if is_plain(value):
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self, value))
        if type(value) is dict:
            return {key: self(item) for key, item in value.items()}
        if id(value) not in self.converted:
            self.converted[id(value)] = self.convert(value)
        return self.converted[id(value)]

    @abstractmethod
    def convert(self, thing: Any) -> Any:
        """It calls the converter on whatever the thing holds."""
