"""Cross-validate four methods on four data sets, and test whether they differ."""

from matplotlib import pyplot
from sklearn import datasets
from sklearn.neighbors import KNeighborsClassifier

import ksda

methods = {
    "KSDA": ksda.KSDA(),
    "KSDA_H": ksda.KSDA(criterion="homoscedastic"),
    "SDA": ksda.SDA(),
    "5-NN": KNeighborsClassifier(),
}
data = {
    "iris": datasets.load_iris(return_X_y=True),
    "wine": datasets.load_wine(return_X_y=True),
    "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    "moons": datasets.make_moons(200, noise=0.25, random_state=0),
}

results = ksda.compare(methods, data)
print(results.pivot_table("accuracy", "dataset", "method").round(3))

ranking = ksda.rank(results)
print(f"If the methods were equal, ranks this uneven would have a chance of {ranking.p_value:.2f}.")
ksda.plots.critical_difference(ranking)
pyplot.savefig("ranks.png")
