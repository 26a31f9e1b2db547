"""The criterion of You, Hamsici and Martinez: equal scatter, and means far apart."""

import numpy as np

from ksda.core.criteria.block_sums import BlockSums


def homoscedasticity(sums: BlockSums) -> tuple[float, float]:
    """Q = Q1·Q2 and its derivative in log σ, over pairs of subclasses of different classes.

    Q1 = mean of T_st / (T_ss + T_tt) is ½ when the scatter matrices are equal.
    Q2 = Σ p_s p_t d_st is the between-subclass scatter.
    """
    pairs, products = sums.partition.between_pairs, sums.scatter_products
    own = np.diagonal(products, axis1=1, axis2=2)
    total = own[:, :, None] + own[:, None, :]
    inverse = np.divide(1.0, total[0], out=np.zeros(pairs.shape), where=pairs & (total[0] > 0))
    ratio = products[0] * inverse
    likeness = ratio.sum() / pairs.sum()
    likeness_slope = np.vdot(products[1] - ratio * total[1], inverse) / pairs.sum()

    spread, spread_slope = sums.between_scatter
    return float(likeness * spread), float(likeness_slope * spread + likeness * spread_slope)
