"""Loops that BLAS cannot do, compiled by Numba when they are first called."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(loop: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The loop may call no other Python function. Its sums may be reordered, to be vectorised."""

    @cache
    def machine_code() -> Any:
        from numba import njit

        options: Any = {"nogil": True, "fastmath": {"reassoc", "nsz"}, "error_model": "numpy"}
        try:
            return njit(cache=True, **options)(loop)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return njit(**options)(loop)

    @wraps(loop)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        result: Result = machine_code()(*arguments, **named)
        return result

    return call
