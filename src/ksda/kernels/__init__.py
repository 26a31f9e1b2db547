"""Distances and kernel blocks: the hot loops."""
