"""The default's choices: which members to try, how to tune them, and how to spend the budget.

`fit.py` is one fit from start to end. `policy.py` holds the numbers, each with its reason.
"""
