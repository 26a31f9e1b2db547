"""Threads and LAPACK: how the arithmetic reaches the cores."""
