"""The paper's KSDA, built step by step from the parts in `ksda.core`.

It is what `KSDA(criterion="homoscedastic", alpha=0.1, classifier="nearest_mean")` does. The parts
are internal, so read this to learn the method, and use the estimator in a program that must last.
"""

import numpy as np
from sklearn.datasets import make_moons

from ksda.core.criteria import BlockSummer, homoscedasticity, search_bandwidth, starting_sigma
from ksda.core.discriminant import Axes, subclass_means
from ksda.core.kernel import RBF
from ksda.core.rows import Folds
from ksda.core.rules import NearestPrototype
from ksda.core.solvers.ridge import ExactSolver
from ksda.core.subclasses import Ordering

X, y = make_moons(200, noise=0.2, random_state=0)
X_new, y_new = make_moons(1000, noise=0.2, random_state=1)

# 1. Order each class from one end to the other, and cut that order into one to five subclasses.
ordering = Ordering.of_points(X, y)
partitions = ordering.candidates()

# 2. Choose the width and the cut that leave the subclasses far apart, and alike in their scatter.
distances = RBF().pairwise(X, X)
start = RBF(starting_sigma(distances, RBF()))
best = search_bandwidth(BlockSummer(distances, ordering, partitions), homoscedasticity, start)
kernel, partition = best.kernel, best.partition
subclasses, n_subclasses = ordering.labels(partition), len(partition.sizes)

# 3. Regress the subclasses' indicators on the kernel, with a ridge of 0.1.
targets = np.eye(n_subclasses)[subclasses]
solution = ExactSolver().solve(kernel, X, targets, 0.1, Folds.of_single_rows(len(X)))

# 4. A small eigenproblem turns the regression's scores into the discriminant axes.
means = subclass_means(solution.fitted, subclasses, n_subclasses)
axes = Axes.fit(means, solution.fitted, partition)
projected = solution.expansion(X_new) @ axes.loadings

# 5. A new row gets the class of the nearest subclass mean.
predicted = NearestPrototype(means @ axes.loadings, partition.classes).predict(projected)

print(f"Width {kernel.width:.3f}, with {partition.counts.tolist()} subclasses in the classes")
print(f"Accuracy on new rows: {np.mean(predicted == y_new):.1%}")
