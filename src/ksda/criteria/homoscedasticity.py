"""The criterion of You, Hamsici and Martinez: equal scatter, and means far apart."""

import numpy as np

from ksda.criteria.block_sums import BlockSums


def homoscedasticity(sums: BlockSums) -> tuple[float, float]:
    """Q = Q1·Q2 and its derivative in log σ, over pairs of subclasses of different classes.

    Q1 = mean of T_st / (T_ss + T_tt) is ½ when the scatter matrices are equal.
    Q2 = Σ p_s p_t d_st is the between-subclass scatter.
    """
    first, second = sums.partition.rival_pairs
    products = sums.scatter_products
    own = np.diagonal(products, axis1=1, axis2=2)
    overlap, total = products[:, first, second], own[:, first] + own[:, second]
    denominator = np.where(total[0] > 0, total[0], np.inf)
    ratio = overlap[0] / denominator
    likeness = ratio.mean()
    likeness_slope = ((overlap[1] - ratio * total[1]) / denominator).mean()

    shares = sums.partition.sizes / sums.partition.sizes.sum()
    spread, spread_slope = sums.mean_distances[:, first, second] @ (shares[first] * shares[second])
    return float(likeness * spread), float(likeness_slope * spread + likeness * spread_slope)
