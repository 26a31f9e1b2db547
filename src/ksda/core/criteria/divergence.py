"""The Bregman criterion: how far apart the subclasses' covariance matrices are."""

import numpy as np

from ksda.core.criteria.block_sums import BlockSums


def negated_divergence(sums: BlockSums) -> tuple[float, float]:
    """Minus the mean of ‖Σ_s − Σ_t‖² between classes, and its derivative in log σ."""
    sizes = sums.partition.sizes
    products = sums.scatter_products / np.outer(sizes, sizes)
    own = np.diagonal(products, axis1=1, axis2=2)
    gaps = own[:, :, None] + own[:, None, :] - 2 * products
    value, slope = -gaps[:, sums.partition.between_pairs].mean(axis=1)
    return float(value), float(slope)
