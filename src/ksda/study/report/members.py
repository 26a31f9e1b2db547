"""A model's members in plain words. The methods paragraph has their own names and numbers."""

from collections import defaultdict
from typing import Any

# A member's `representation` is one of these names, perhaps with some of `_REMARKS` after it.
# A name that is not listed is shown as it is.
_FEATURES = {
    "robust": "standardised columns",
    "standard": "standardised columns",
    "range": "columns scaled to one range",
    "original": "columns in their own units",
    "none": "columns in their own units",
    "learned": "columns weighted by relevance",
    "F-scaled": "columns weighted by relevance",
    "row ranks": "ranks within each row",
    "forest leaves": "a forest's threshold rules",
    "linear": "the readings as they are",
    "SNV": "readings corrected for offset and gain",
    "first derivative": "the curves' slopes",
    "second derivative": "the curves' bends",
    "convolutions": "short patterns",
    "shapelets": "matches of short shapes",
    "shapelets of the slope": "matches of short shapes in the slope",
    "linear discriminant": "distances to the classes' means",
    "interval quantiles": "levels along the curve",
    "gradient directions": "directions of edges",
}
# Recordings and photographs are seen in several ways, and the name of one then comes first.
_VIEWS = {
    "padded": "{} at their own pace",
    "stretched": "{} after stretching to one length",
    "loudness": "{} in the loudness",
    "log-mel": "{} in the spectrogram",
    "whole picture": "the network's summary of the picture",
    "all layers": "features from all the network's layers",
}
_REMARKS = {
    "learned": "weighted by relevance",
    "F-scaled": "weighted by relevance",
    "local": "fitted region by region",
    "coarse": "on a coarse grid",
    "fine": "on a fine grid",
}


def in_plain_words(members: list[dict[str, Any]]) -> str:
    """Such as "a nonlinear blend of standardised columns (60%) and short patterns (40%)"."""
    if members[0]["kernel"] == "precomputed":
        return "a model of the kernel that was given"
    weights: dict[str, float] = defaultdict(float)
    for member in members:  # those that differ only in their kernel read alike, and are added up
        block = f" in “{member['block']}”" if member.get("block") else ""
        weights[_features(member["representation"], block)] += member["weight"]
    kind = "linear" if all(member["kernel"] == "linear" for member in members) else "nonlinear"
    if len(weights) == 1:
        return f"a {kind} model of {next(iter(weights))}"
    shares = [
        f"{name} ({weights[name]:.0%})" for name in sorted(weights, key=lambda n: -weights[n])
    ]
    return f"a {kind} blend of {', '.join(shares[:-1])} and {shares[-1]}"


def _features(representation: str, block: str) -> str:
    prefix, _, rest = representation.rpartition(": ")
    name, *remarks = rest.split(", ")
    words = _FEATURES.get(name, name)
    if prefix in _VIEWS:
        words = _VIEWS[prefix].format(words)
    elif prefix:
        remarks.append(prefix)
    return ", ".join([words + block, *dict.fromkeys(_REMARKS.get(each, each) for each in remarks)])
