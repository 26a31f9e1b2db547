"""What the commands print."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show a user's mistakes and any warnings as short lines on standard error."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: typer.echo(f"Warning: {message}", err=True)
        try:
            yield
        except OSError as error:
            typer.echo(f"Error: {error.filename}: {error.strerror}.", err=True)
            raise typer.Exit(1) from None
        except (ValueError, MemoryError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None


def chosen_parameters(model: Any) -> dict[str, Any]:
    return {
        "kernel": model.kernel_,
        "sigma": model.sigma_,
        "alpha": model.alpha_,
        "n_subclasses": model.n_subclasses_.tolist(),
    }


def describe_parameters(model: Any) -> str:
    fewest, most = model.n_subclasses_.min(), model.n_subclasses_.max()
    return (
        f"{model.kernel_} kernel, sigma {model.sigma_:.3g}, alpha {model.alpha_:.3g}, "
        f"subclasses per class {most if fewest == most else f'{fewest} to {most}'}"
    )


def print_fields(fields: dict[str, str]) -> None:
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        typer.echo(f"{name + ':':<{width}}{value}")
