"""Bringing the parts of an older model file up to the current format."""

from typing import Any

# By the format that made the change, then by part.
_RENAMED = {
    2: {
        "expansion": {"view": "representation"},
        "linear_map": {"view": "scaling"},
        "novelty": {"view": "scaling"},
    }
}
_ADDED: dict[int, dict[str, dict[str, Any]]] = {
    2: {
        "calibrated": {"score_map": None, "score_weight": 0.0},
        "encoder": {
            "coded": (),
            "below_limit": None,
            "ranges": None,
            "target": None,
            "is_turned": False,
            "first_index": None,
            "kept_classes": (),
            "dropped_classes": (),
            "groups": None,
            "positive": None,
        },
        "projection": {"probes": None},
        "view": {"source": None},
    }
}
FORMAT_VERSION = max(_ADDED)


def upgraded(part: str, fields: dict[str, Any], version: int) -> dict[str, Any]:
    for later in range(version + 1, FORMAT_VERSION + 1):
        names = _RENAMED[later].get(part, {})
        fields = {names.get(name, name): value for name, value in fields.items()}
        fields |= _ADDED[later].get(part, {})
    return fields
