"""Keeping right-to-left names from reordering the sentence or list around them."""

import re
from collections.abc import Callable, Iterable

from markupsafe import Markup, escape

_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_TURNS_TEXT = re.compile(f"[{_LETTERS}\u200f\u202a-\u202e\u2066-\u2069]")
_PHRASE = f"[{_LETTERS}]+(?:[ _][{_LETTERS}]+)*"


def isolator(names: Iterable[object]) -> Callable[[str], Markup]:
    """A function that escapes a text for HTML, and wraps its right-to-left parts in <bdi>.

    Each of `names` is wrapped whole, even if it also holds digits or brackets.
    """
    turning = sorted(filter(_TURNS_TEXT.search, map(str, names)), key=len, reverse=True)
    whole = "|".join(map(re.escape, turning))
    pattern = re.compile(rf"((?<!\w)(?:{whole})(?!\w)|{_PHRASE})" if whole else f"({_PHRASE})")

    def isolated(text: str) -> Markup:
        return Markup().join(
            Markup("<bdi>{}</bdi>").format(part) if place % 2 else escape(part)
            for place, part in enumerate(pattern.split(str(text)))
        )

    return isolated
