"""Measuring how well models do. plots/ and report/ then show the results."""
