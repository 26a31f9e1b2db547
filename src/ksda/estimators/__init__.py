from collections.abc import Callable
from typing import Any, ClassVar


class Pickling:
    """How a fitted estimator's attributes become what its pickle holds, and come back.

    That is the business of `persistence`, which builds on the estimators, so they cannot import
    it. It registers these two functions when `ksda` is imported.
    """

    pack: ClassVar[Callable[[dict[str, Any]], dict[str, Any]]]
    unpack: ClassVar[Callable[[dict[str, Any]], dict[str, Any]]]
