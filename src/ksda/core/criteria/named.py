"""The criteria that the `criterion` parameter names."""

from collections.abc import Callable

from ksda.core.criteria.block_sums import BlockSums
from ksda.core.criteria.divergence import negated_divergence
from ksda.core.criteria.fisher_ratio import fisher_ratio
from ksda.core.criteria.homoscedasticity import homoscedasticity

# A criterion returns a value to maximise and its derivative in log σ.
Criterion = Callable[[BlockSums], tuple[float, float]]
CRITERIA: dict[str, Criterion] = {
    "homoscedastic": homoscedasticity,
    "fisher": fisher_ratio,
    "bregman": negated_divergence,
}
