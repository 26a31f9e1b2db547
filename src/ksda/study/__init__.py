"""Measuring how well models do. The results are numbers, which report/ puts into words."""
