"""Signatures that a person can read at the top of `help`."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Any, TypeVar

Public = TypeVar("Public", bound=Callable[..., Any])


def plain_signature(public: Public) -> Public:
    """Show a long list of parameters without their types, which the docstring gives in words.

    Type checkers and `typing.get_type_hints` still see them. Where the list is short, it is enough
    that its module imports `annotations`: then `ArrayLike` is not spelled out as a union.
    """
    function: Any = vars(public)["__init__"] if isinstance(public, type) else public
    bare = [each.replace(annotation=each.empty) for each in signature(function).parameters.values()]
    function.__signature__ = Signature(bare)
    return public
