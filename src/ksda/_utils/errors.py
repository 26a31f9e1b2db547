"""The package's own errors."""


class InputError(ValueError):
    """A fault in a user's file, described for that user."""


class MemoryBudgetError(MemoryError, ValueError):
    """A fit was refused, before allocating, because it would exceed `max_memory`."""


class NoLabelsError(InputError):
    """No column was named as the labels, and none looks like them."""
