"""Choosing among the families of columns in a table that has a sample in each column."""

import shlex

from ksda._utils.validation import InputError
from ksda.inputs.families import Family, family_with
from ksda.inputs.files.joining import Metadata
from ksda.inputs.sheet import Hints, Sheet, listed, plain


def choose_family(
    sheet: Sheet, hints: Hints, metadata: Metadata | None, remembered: str | None
) -> Family | None:
    """None if the columns are named by the samples' IDs alone.

    A model's `remembered` text serves as --columns, unless the file does not have it.
    """
    text = hints.columns or remembered
    named = family_with(text, sheet.names) if text else Family("", {})
    if hints.columns and not named.samples:
        families = [] if metadata is None else metadata.families(sheet.names, allows_numbers=True)
        known = listed([repr(family.text) for family in families] or sheet.names, 20)
        raise InputError(
            f"--columns: no sample column of {sheet.path} has {text!r} in its name. It has {known}."
        )
    if metadata is None or not sheet.has_header:
        return named if named.samples else None
    if not hints.columns and metadata.matches(sheet.names):
        return None
    families = metadata.families(sheet.names, allows_numbers=bool(text or hints.transpose))
    if text and named.samples:
        exact = [family for family in families if plain(family.text) == plain(text)]
        families = exact or [f for f in families if f.samples.keys() <= named.samples.keys()]
        if not families:
            return named
    if len(families) > 1:
        raise _too_many(sheet, families)
    return families[0] if families else None


def _too_many(sheet: Sheet, families: list[Family]) -> InputError:
    # Software reports its most processed intensities last.
    texts = [family.text for family in families]
    example = next((text for text in texts[::-1] if "intensity" in text.lower()), texts[0])
    return InputError(
        f"{sheet.path} has {len(families)} families of columns, each with one for every sample: "
        f"{listed(list(map(repr, texts)), 20)}. Choose one, as in --columns "
        f"{shlex.quote(example)}. If they are replicates, give the metadata a row for each column."
    )
