"""Kernel ridge regression with an intercept, for a few right-hand sides."""
