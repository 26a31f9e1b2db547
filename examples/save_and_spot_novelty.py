"""Save a model, load it again, and flag rows of a class that it never saw."""

from sklearn.datasets import load_digits

import ksda

X, y = load_digits(return_X_y=True)
X_train, X_new, y_train, y_new = X[::2], X[1::2], y[::2], y[1::2]

ksda.save(ksda.KSDA().fit(X_train[y_train != 4], y_train[y_train != 4]), "digits.ksda")
model = ksda.load("digits.ksda")

is_novel = model.novelty_score(X_new) > model.novelty_threshold_
print(f"Flagged {is_novel[y_new == 4].mean():.0%} of the fours, which it never saw,")
print(f"and {is_novel[y_new != 4].mean():.0%} of the other digits.")
