"""Loops that BLAS cannot do, compiled by Numba when they are first called."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# NumPy takes about half as long over so many steps as Numba takes to be imported and to start.
_STEPS_WITHOUT_NUMBA = 2 * 10**8
_steps_left = 0


@contextmanager
def putting_off_numba() -> Iterator[None]:
    """For a process that may need so little of the loops that NumPy can do their work sooner.

    NumPy's sums may differ from Numba's in the last digit, so this is not the default.
    """
    global _steps_left
    _steps_left = 0 if "numba" in sys.modules else _STEPS_WITHOUT_NUMBA
    try:
        yield
    finally:
        _steps_left = 0


def is_worth_a_loop(n_steps: int) -> bool:
    """Whether to use Numba for so many steps. Outside `putting_off_numba`, that is always so."""
    global _steps_left
    _steps_left -= n_steps
    return _steps_left <= 0


@cache
def _say_that_it_compiles() -> None:
    """Once in a process. Unless logging has been set up otherwise, it goes to standard error."""
    message = "ksda is compiling its loops for this machine. Later runs will skip this wait."
    logging.getLogger("ksda").warning(message)


@cache
def _watch_for_compiling() -> None:
    """Numba has this event only for code that it did not find in its cache."""
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            if str(event.data["dispatcher"].py_func.__module__).startswith("ksda."):
                _say_that_it_compiles()

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Listener())  # type: ignore[no-untyped-call]


class compiled(Generic[Arguments, Result]):
    """A decorator that compiles a loop. Its sums may be reordered, so that they can be vectorised.

    A loop may call only the compiled loops of its own file. Numba's cache notices changes to that
    file alone, and would go on using an outdated copy of any other.

    It must be handed all its arrays. Numba then counts no references to them, and compiles a
    fifth sooner.
    """

    may_allocate = False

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

            _watch_for_compiling()
            code, names = self._loop.__code__, dict(self._loop.__globals__)
            for name in code.co_names:
                if isinstance(names.get(name), compiled):
                    names[name] = names[name].machine_code(use_cache=use_cache)
            liberties = {"reassoc", "contract", "nsz"}
            options: Any = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
            options["no_cfunc_wrapper"] = True  # only a loop that is passed as a value needs one
            options["_nrt"] = self.may_allocate
            self._versions[use_cache] = njit(cache=use_cache, **options)(FunctionType(code, names))
        return self._versions[use_cache]


class compiled_with_arrays(compiled[Arguments, Result]):
    """For a loop that makes arrays of its own."""

    may_allocate = True
