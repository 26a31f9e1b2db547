"""Kernel ridge regression on many rows, restricted to landmarks."""
