"""Data sets as a study sees them, for the tests of its parts."""

from ksda.data.dataset import as_dataset
from ksda.data.prepared import prepare, prepare_for
from ksda.data.steps import Wishes
from ksda.estimators.base import schema_of
from ksda.study.new_batch import validate


def prepared(X, y, groups=None):
    return prepare(as_dataset(X, y, groups), Wishes())


def evaluated(model, X, y, groups=None):
    """The results that `ksda evaluate` would give."""
    return validate(model, prepare_for(schema_of(model), as_dataset(X, y, groups)))
