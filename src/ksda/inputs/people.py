"""Noticing people's names, which must not travel with a report or a model."""

import re
from collections.abc import Callable, Iterable

_PERSON = "patient|subject|participant|person|donor|volunteer|child|mother|doctor|physician|surgeon"
_PART = "first|last|given|family|full|middle|maiden|sur|fore|vor|nach"
_HEADER = re.compile(
    rf"(({_PERSON})('?s)?[ _.-]?)?(({_PART})[ _.-]?)?names?|(name[ _.-]of[ _.-])?({_PERSON})|"
    r"initials|(pr[eé])?nom|nombre|apellidos?|(cog)?nome|naam",
    re.I,
)
_WORDS = re.compile(r"[^\W\d_]+([ ,.'\u2019-]+[^\W\d_]+)*\.?")
_FEWEST_NAMES = 5  # fewer words under "donor" are kinds of donor, such as living and deceased
_CELLS_LOOKED_AT = 500
_USUAL_SHARE = 0.8


def is_column_of_names(header: str, texts: Iterable[str]) -> bool:
    """Whether the header speaks of people or their names, and the cells are words and no codes."""
    return bool(_HEADER.fullmatch(header.strip())) and _mostly(_WORDS.fullmatch, texts)


def may_be_names(header: str, texts: Iterable[str]) -> bool:
    """A looser test, for a column that is only shown. Hiding it needlessly costs little."""
    return is_column_of_names(header, texts) or _mostly(_is_full_name, texts)


def _is_full_name(text: str) -> bool:
    capitalised = [word for word in re.split(r"[ ,]+", text) if word[:1].isupper()]
    return len(capitalised) > 1 and _WORDS.fullmatch(text) is not None


def _mostly(test: Callable[[str], object], texts: Iterable[str]) -> bool:
    distinct = [text for text in dict.fromkeys(texts) if text][:_CELLS_LOOKED_AT]
    n_passed = sum(bool(test(text)) for text in distinct)
    return len(distinct) >= _FEWEST_NAMES and n_passed >= _USUAL_SHARE * len(distinct)
