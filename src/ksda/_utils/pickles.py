"""Opening pickles from before a field was renamed."""

from collections.abc import Callable
from typing import Any


def renaming(**new_names: str) -> Callable[[Any, dict[str, Any]], None]:
    """A `__setstate__` that moves each old field to its new name."""
    return lambda part, state: vars(part).update(
        {new_names.get(name, name): value for name, value in state.items()}
    )
