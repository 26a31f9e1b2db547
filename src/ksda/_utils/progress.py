"""Progress bars on standard error, or silence."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import rich.progress

Item = TypeVar("Item")


class Progress(AbstractContextManager["Progress"]):
    """One line for each stage of a fit. Use it as a context manager."""

    def __init__(self, verbose: bool = False) -> None:
        self._display: rich.progress.Progress | None = None
        if verbose:
            from rich import console, progress

            self._display = progress.Progress(
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                redirect_stdout=False,
            )

    def __exit__(self, *_: object) -> None:
        if self._display is not None and self._display.tasks:
            self._display.stop()

    @contextmanager
    def stage(self, description: str) -> Iterator[None]:
        """Show a stage whose length is not known in advance."""
        if self._display is None:
            yield
            return
        self._display.start()
        task = self._display.add_task(description, total=None)
        yield
        self._display.update(task, total=1, completed=1)

    def track(self, items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
        if self._display is None:
            return items
        self._display.start()
        return self._display.track(items, total=total, description=description)
