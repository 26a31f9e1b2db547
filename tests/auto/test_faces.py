"""Many people with a few pictures each."""

import numpy as np

from ksda import KSDA


def test_the_features_are_chosen_for_all_the_people_rather_than_for_some(paper_data):
    """Screened on half of the classes, coarser gradients won, and scored 93.7%."""
    train, test = (np.load(paper_data / f"ar_{part}.npz") for part in ("train", "test"))
    assert KSDA().fit(train["X"], train["y"]).score(test["X"], test["y"]) > 0.96
