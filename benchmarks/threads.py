"""The whole default fit on two threads against one, by the wall clock. It needs two idle cores."""

import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.growth import recordings
from benchmarks.large import split_of
from benchmarks.measure import data_parser, show, trial
from benchmarks.mnist import mnist
from ksda import KSDA


def made_up_recordings(_):
    _, X, y = recordings(None, 3000, None)
    return train_test_split(X, y, train_size=2000, random_state=0)


# Each set's split into training and test rows, and how often it is timed.
SETS = {
    "MNIST": (mnist, 3),
    "covertype": (lambda folder: split_of(folder, "covertype", "KSDA"), 5),
    "recordings": (made_up_recordings, 7),
}


def compare(split, repeats):
    """The two take turns, so that both meet the same load. The least time is free of compiling."""
    trials = {1: [], 2: []}
    for _ in range(repeats):
        for n_threads, own in trials.items():
            with threadpool_limits(n_threads):
                own.append(trial(KSDA(), *split))
    one, two = (min(own, key=lambda each: each["fit s"]) for own in trials.values())
    return {
        "one thread s": one["fit s"],
        "two threads s": two["fit s"],
        "ratio": one["fit s"] / two["fit s"],
        "accuracy, one": one["accuracy"],
        "accuracy, two": two["accuracy"],
    }


if __name__ == "__main__":
    folder = data_parser(__doc__).parse_args().data
    results = {name: compare(split(folder), repeats) for name, (split, repeats) in SETS.items()}
    show(pd.DataFrame(results).T)
