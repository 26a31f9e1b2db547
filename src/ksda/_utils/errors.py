"""The package's own errors."""


class InputError(ValueError):
    """A fault in a user's file, described for that user."""


class MemoryBudgetError(MemoryError, ValueError):
    """A fit was refused, before allocating, because it would exceed `max_memory`."""
