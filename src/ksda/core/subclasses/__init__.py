"""Cutting classes into subclasses, and the axes that part them."""
