"""The method, on plain arrays. It makes no choices: its callers give every width and ridge.

To learn the method, read in this order:

1. `kernel.py`: how alike two rows are.
2. `subclasses.py`: how each class is cut into subclasses.
3. `criteria.py`: the paper's criterion for the kernel's width.
4. `solvers/ridge.py`: a kernel ridge regression on the subclasses, with exact held-out scores.
5. `discriminant.py`: from that regression to the discriminant axes.
6. `calibration.py`: from held-out projections to probabilities.

examples/ksda_from_core.py puts the first five together. `representations/` and `members.py` then
add up several such regressions, each on its own features of the rows. `modes.py` makes features in
the units of the covariance that the subclasses share.

`predictor.py` is what a fitted estimator keeps. Its parts are in `projection.py`, `rules.py` and
`novelty.py`, and `explanation.py` says why it gave a row its class. `spans.py` is the distance
behind novelty and the one-class model. `nonparametric.py` is KNDA, and `linear.py` holds what that
shares with the linear methods. The other files serve all of these.

Some words are used throughout. A *centre* is a training row that new rows are compared with. A
*unit* is a set of rows that are held out together, such as one subject's. A row's *held-out score*
comes from a fit that did not see its unit. In a formula, ' is the transpose.
"""
