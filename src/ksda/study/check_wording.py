"""What a check of the design found, in words: for the verdict, a caution and the methods."""

from typing import NamedTuple

from ksda.inputs.sheet import listed
from ksda.study.suspects import Reason, Suspect


class Retest(NamedTuple):
    """The accuracy without a suspect's help, whether the result holds, and what was fitted."""

    accuracy: float
    holds: bool
    by: str


def qualified(verdict: str, suspects: list[Suspect], retests: list[Retest | None]) -> str:
    names = [repr(suspect.trait.name) for suspect in suspects]
    failed = [n for n, each in zip(names, retests, strict=True) if not (each and each.holds)]
    if failed:
        return f"The classes seem to differ, but that may be due to {_in_words(failed)}."
    return f"{verdict.removesuffix('.')}, also after allowing for {_in_words(names)}."


def _in_words(names: list[str]) -> str:
    return " and ".join(names) if len(names) == 2 else listed(names, 4)


def caution(suspect: Suspect, retest: Retest | None, accuracy: float) -> str:
    """`accuracy` is that of the study's own folds."""
    if suspect.trait.summed is not None and retest is not None:
        return (
            "The rows' totals go with the class, as when one class was sequenced deeper or loaded "
            f"more heavily. With the totals made equal, {retest.by} scores {retest.accuracy:.0%}, "
            f"against {accuracy:.0%} here. Unless the total itself is of interest, give "
            '--normalize total (normalize="total" in Python).'
        )
    name, flag = suspect.trait.name, groups_flag(suspect.trait.name)
    column = f"The column {name!r}"
    if suspect.twins:
        column += f" (like {listed(list(map(repr, suspect.twins)), 4)})"
    found, advice = {
        Reason.SUBJECT: (
            "repeats its values",
            f"If it names a subject, rows of one subject vouch for each other: {flag}.",
        ),
        Reason.CONFOUNDER: (
            "goes with the class",
            f"If it is a batch, a site or a date, {flag}. If it follows from the class, as a "
            "tumour's stage does, this is to be expected.",
        ),
        Reason.CARRIER: (
            "repeats its values, and the classes differ in another way within each",
            f"If it is a batch or a site, expect that figure in a new one, and {flag}.",
        ),
    }[suspect.reason]
    if retest is None:
        return (
            f"{column} {found}. It cannot be held out as --groups would, because a class has only "
            "one of its values. So its effect and that of the class cannot be told apart."
        )
    if suspect.ranges and not suspect.trait.is_handling:
        advice = f"To see what the measurements add to it, give --covariates {name!r}."
    return (
        f"{column} {found}. With {_held_out(suspect)}, {retest.by} scores {retest.accuracy:.0%}, "
        f"against {accuracy:.0%} here. {advice}"
    )


def _held_out(suspect: Suspect) -> str:
    return f"each {'quarter of its range' if suspect.ranges else 'of its values'} held out whole"


def account(name: str, suspect: Suspect, retest: Retest | None) -> str:
    is_total = suspect.trait.summed is not None
    found = "went with the class" if suspect.reason is Reason.CONFOUNDER else "repeated its values"
    if retest is None:
        return f"The column “{name}” {found} and could not be held out, so the two are confounded."
    what = "The rows' totals" if is_total else f"The column “{name}”"
    how = "the totals made equal" if is_total else _held_out(suspect)
    return f"{what} {found}; with {how}, {retest.by} had an accuracy of {retest.accuracy:.1%}."


def groups_flag(name: str) -> str:
    return f"give --groups {name!r} (groups= in Python)"
