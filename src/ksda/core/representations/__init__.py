"""From a row to the vector that a kernel sees."""
