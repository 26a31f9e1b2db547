"""What the estimators do differently for rows that Dask holds.

Dask is an optional extra, so the modules that import it are loaded only once it is needed.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ksda._utils.arrays import is_dask
from ksda._utils.workers import RemoteMap
from ksda.auto.fit import Fit, suits_exact_solver
from ksda.auto.plan import Job
from ksda.auto.routes import Route
from ksda.inputs.dataset import Dataset


def is_lazy(X: Any) -> bool:
    """Whether X is a Dask collection, or a data set of one."""
    return is_dask(X.features if isinstance(X, Dataset) else X)


def fetched(X: Any, y: Any, groups: Any, weights: Any) -> tuple[tuple[Any, ...], RemoteMap]:
    """The arguments of `fit` for a fit in this process, and the way to send work to Dask."""
    from ksda.inputs.sources.distributed import gathered, map_remotely

    if is_dask(X):
        return gathered(X, y, groups, weights), map_remotely
    # This data set only sent a copy to the cluster. It knows its own groups.
    return (replace(X, place=None), y, None, weights), map_remotely


def with_results_as_promised(fit: Fit, data: Dataset, job: Job, route: Route) -> Fit:
    """The results for each row, as Dask arrays or NumPy's. `data` is what the caller gave.

    Programs call `.compute()` on the results of a large Dask collection. So those are Dask arrays
    whichever solver ran, even if they have been computed already.
    """
    labels, held_out = fit.subclass_labels, fit.held_out
    if not is_lazy(data):  # its rows do not stay on any cluster that fitted them
        return replace(fit, subclass_labels=np.asarray(labels), held_out=np.asarray(held_out))
    from dask.array import asarray

    if job.n_rows > route.tuning_rows:
        labels = asarray(labels)
    if route.name == "local" and not suits_exact_solver(job):
        held_out = asarray(held_out)
    return replace(fit, subclass_labels=labels, held_out=held_out)
