"""The default's choices: which members to try, how to tune them, and how to spend the budget.

Start with `fit.py`, which is one fit from start to end. `candidates.py` is the default's tuning,
and `search.py` judges what that tries. `routes.py` and the files named for a route solve the chosen
members on all the rows. `policy.py` holds the numbers, each with its reason.
"""
