"""Measuring how well models do. Returns data, draws nothing."""
