"""Cutting classes into subclasses, and making a regression's targets from those."""
