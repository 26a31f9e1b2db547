"""Fisher's criterion in feature space: between-subclass over within-subclass scatter."""

from ksda.core.criteria.block_sums import BlockSums

# Keeps the ratio finite when no subclass has any spread.
_FLOOR = 1e-12


def fisher_ratio(sums: BlockSums) -> tuple[float, float]:
    """Q2 / Σ p_s tr(Σ_s), and its derivative in log σ."""
    between, between_slope = sums.between_scatter
    if between <= 0:
        return 0.0, 0.0
    within, within_slope = sums.variances @ sums.partition.shares
    if within <= _FLOOR * between:
        return 1 / _FLOOR, 0.0
    ratio = between / within
    return float(ratio), float((between_slope - ratio * within_slope) / within)
