"""Distances, kernels and the operations on them: the hot loops."""
