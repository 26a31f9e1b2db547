"""Criteria that score a kernel width and a division into subclasses."""
