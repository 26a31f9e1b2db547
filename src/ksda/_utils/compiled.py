"""Loops that BLAS cannot do, compiled by Numba when they are first called."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class compiled(Generic[Arguments, Result]):
    """A decorator. The loop's sums may be reordered, to be vectorised.

    It may call only the compiled loops of its own file, since Numba's cache watches no other.
    """

    def __init__(self, loop: Callable[Arguments, Result]) -> None:
        self._loop: Any = loop
        update_wrapper(self, loop)

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        result: Result = self.machine_code(*arguments, **named)
        return result

    @cached_property
    def machine_code(self) -> Any:
        from numba import njit

        code, names = self._loop.__code__, dict(self._loop.__globals__)
        for name in code.co_names:
            if isinstance(names.get(name), compiled):
                names[name] = names[name].machine_code
        liberties = {"reassoc", "contract", "nsz"}
        options: Any = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
        try:
            return njit(cache=True, **options)(FunctionType(code, names))
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return njit(**options)(FunctionType(code, names))
