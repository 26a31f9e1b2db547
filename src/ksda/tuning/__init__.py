"""Choosing kernels, widths, ridges, feature scales and subclasses from the data."""
