"""Loops that BLAS cannot do, compiled by Numba when they are first called."""

from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class compiled(Generic[Arguments, Result]):
    """A decorator that compiles a loop. Its sums may be reordered, so that they can be vectorised.

    A loop may call only the compiled loops of its own file. Numba's cache notices changes to that
    file alone, and would go on using an outdated copy of any other.
    """

    def __init__(self, loop: Callable[Arguments, Result]) -> None:
        self._loop: Any = loop
        self._versions: dict[bool, Any] = {}
        update_wrapper(self, loop)

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if False not in self._versions:
            try:
                return cast(Result, self.machine_code(use_cache=True)(*arguments, **named))
            except MemoryError:
                raise
            except Exception:
                # Numba's cache may be damaged, be on a full disk, or have no folder. Each raises
                # a different error, before the loop has run. Recompiling clears the cache for the
                # next process, and this one goes on without it.
                with suppress(Exception):
                    self._versions[True].recompile()
        return cast(Result, self.machine_code(use_cache=False)(*arguments, **named))

    def machine_code(self, *, use_cache: bool) -> Any:
        """Numba's version of the loop, which calls Numba's versions of the other loops."""
        if use_cache not in self._versions:
            from numba import njit

            code, names = self._loop.__code__, dict(self._loop.__globals__)
            for name in code.co_names:
                if isinstance(names.get(name), compiled):
                    names[name] = names[name].machine_code(use_cache=use_cache)
            liberties = {"reassoc", "contract", "nsz"}
            options: Any = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
            self._versions[use_cache] = njit(cache=use_cache, **options)(FunctionType(code, names))
        return self._versions[use_cache]
