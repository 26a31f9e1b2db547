"""The cheaper protocols of the paper's tables."""

from pathlib import Path

import numpy as np

from ksda.study import paper


def test_hlda_on_very_many_classes_gets_fewer_components_and_says_so(monkeypatch):
    monkeypatch.setattr(paper, "_HLDA_CLASSES", 3)
    monkeypatch.setattr(paper, "_CHEAP_COMPONENTS", 5)
    random, y = np.random.default_rng(0), np.arange(40) % 4
    for part in ("train", "test"):
        np.savez(f"ar_{part}.npz", X=random.normal(size=(40, 8)) + 6 * np.eye(8)[y], y=y)
    paths = paper.find_files(Path(), "ar")
    cheap, full = (
        paper.compute_cells("ar", paths, ["hlda"], effort, 1, None)["hlda"]
        for effort in ("auto", "full")
    )
    assert (cheap.shortcut, full.shortcut) == ("5 principal components", "")
    assert cheap.hits["nearest_mean"].mean() > 0.9
